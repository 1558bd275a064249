// Pictures: unpacking what `_packing.py` made, and putting them on whole device pixels.

const CHANNELS = 3;
const HEADER_LENGTH_BYTES = 4;

// Values arrive raw and not as PNG, so no file's gamma or profile can touch them. The browser
// still converts the canvas from sRGB to the display's profile, which is why the gamut is recorded.
async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const raw = await new Response(stream).arrayBuffer();
  const littleEndian = true;
  const headerEnd = HEADER_LENGTH_BYTES + new DataView(raw).getUint32(0, littleEndian);
  const headerText = new TextDecoder().decode(raw.slice(HEADER_LENGTH_BYTES, headerEnd));
  return { header: JSON.parse(headerText), values: new Uint8Array(raw, headerEnd) };
}

// `valueAt(index)` gives the values of an H x W x 3 array, in order.
function imageOf({ width, height }, valueAt) {
  const image = new ImageData(width, height);
  // A Uint8ClampedArray clips and rounds half to even, which is the paper's projection.
  const rgba = image.data;
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let channel = 0; channel < CHANNELS; channel++) {
      rgba[4 * pixel + channel] = valueAt(CHANNELS * pixel + channel);
    }
    rgba[4 * pixel + 3] = 255;
  }
  return image;
}

// A ray has `width`, `height`, `limit` and `at(scale)`.
async function unpackRay(bytes) {
  const { header, values } = await inflate(bytes);
  const size = header.width * header.height * CHANNELS;
  if (header.steps) {
    const frameAt = (scale) => imageOf(header, (i) => values[header.steps[scale] * size + i]);
    return { ...header, at: frameAt };
  }
  const direction = new Float64Array(values.slice(size).buffer);
  const imageAt = (scale) => imageOf(header, (i) => values[i] + scale * direction[i]);
  return { ...header, at: imageAt };
}

function canvasOf(image) {
  const canvas = element("canvas", { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The device pixels along one side of an unmagnified image pixel. A ratio of 1.5 rounds down, or
// pictures would outgrow the laptops that have it.
function plainZoom() {
  return Math.max(1, Math.floor(devicePixelRatio + 0.25));
}

function widestGamut() {
  const supports = (name) => matchMedia(`(color-gamut: ${name})`).matches;
  return ["rec2020", "p3", "srgb"].find(supports) ?? null;
}

// How large pictures are on this screen.
class Display {
  measured = null; // or `{ pixels_per_cm, distance_cm }`, in device pixels

  constructor(config) {
    this.config = config;
  }

  get devicePixelsPerDegree() {
    if (!this.measured) return this.config.pixels_per_degree * plainZoom();
    return (this.measured.pixels_per_cm * this.measured.distance_cm * Math.PI) / 180;
  }

  // The whole number of device pixels along one side of an image pixel.
  zoom(width, height) {
    const { sizes } = this.config;
    const asked = this.zoomAskedFor(width);
    const isOfTheStudy = sizes.some(([w, h]) => w === width && h === height);
    if (isOfTheStudy) return Math.max(1, asked);
    // The practice and the guards have a picture of their own, which must not outgrow the study's.
    const longestSides = sizes.map(([w, h]) => Math.max(w, h) * this.zoomAskedFor(w));
    const mostThatFits = Math.floor(Math.max(...longestSides) / Math.max(width, height));
    return Math.max(plainZoom(), Math.min(asked, mostThatFits));
  }

  zoomAskedFor(width) {
    const degrees = this.config.width_degrees;
    if (degrees) return Math.round((degrees * this.devicePixelsPerDegree) / width);
    return this.config.magnification * plainZoom();
  }

  cssSize(width, height) {
    const zoom = this.zoom(width, height);
    return { width: (width * zoom) / devicePixelRatio, height: (height * zoom) / devicePixelRatio };
  }

  resize(canvas) {
    const { width, height } = this.cssSize(canvas.width, canvas.height);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
  }

  // Shifts a canvas by less than a device pixel, so that its corner lies on one.
  align(canvas) {
    const box = canvas.getBoundingClientRect();
    const devicePixel = 1 / devicePixelRatio;
    for (const edge of ["left", "top"]) {
      const onGrid = Math.round(box[edge] * devicePixelRatio) / devicePixelRatio;
      const shiftSoFar = parseFloat(canvas.style[edge]) || 0;
      canvas.style[edge] = `${(shiftSoFar + (onGrid - box[edge])) % devicePixel}px`;
    }
  }

  // What every answer records.
  conditions({ width, height }) {
    const zoom = this.zoom(width, height);
    const perDegree = Number((this.devicePixelsPerDegree / zoom).toPrecision(4));
    return {
      screen_width: screen.width,
      screen_height: screen.height,
      pixel_ratio: devicePixelRatio,
      zoom,
      gamut: widestGamut(),
      distance_cm: this.measured ? this.measured.distance_cm : null,
      pixels_per_degree: this.measured ? perDegree : null,
    };
  }
}
