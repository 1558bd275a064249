// The stand-alone page's record of each participant, and its file.
//
// A record has `id`, `consent`, `order`, `answers` and `notes`. `consent` is a random mark that is
// made when they agree: if an id is deleted and used again, it tells the two people apart.

// Each record has a key of its own in the browser's storage. It is read afresh before every write,
// so that no tab can undo what another has stored.
class Records {
  constructor(study, stimuliHash) {
    this.prefix = `jndkit stand-alone ${study} `;
    this.firstReleaseKey = `jndkit ${stimuliHash} stand-alone`;
  }

  read(id) {
    return browserStore.read(this.prefix + id);
  }

  write(record) {
    browserStore.write(this.prefix + record.id, record);
  }

  remove(record) {
    if (record.ofFirstRelease) {
      const others = this.storedByFirstRelease().filter((person) => person.id !== record.id);
      browserStore.write(this.firstReleaseKey, { people: others });
    } else {
      browserStore.remove(this.prefix + record.id);
    }
  }

  all() {
    const own = browserStore.keysStartingWith(this.prefix).map((key) => browserStore.read(key));
    const earlier = this.storedByFirstRelease().filter((person) => !this.read(person.id));
    return [...own, ...earlier.map(recordOfFirstRelease)];
  }

  // Release 0.1.0 kept everybody under one key.
  storedByFirstRelease() {
    return browserStore.read(this.firstReleaseKey)?.people ?? [];
  }
}

function recordOfFirstRelease({ id, order, answers }) {
  const named = order.map(([image, direction, stimulus]) => ({ image, direction, stimulus }));
  return { id, order: named, answers, ofFirstRelease: true };
}

function isFinished(record) {
  return record.answers.length >= record.order.length;
}

// The 32-bit FNV-1a hash, with a shift that lets the high bits reach the low ones.
class Hash {
  value = 2166136261;

  constructor(text) {
    for (const character of text) this.stir(character.codePointAt(0));
  }

  stir(number) {
    this.value = Math.imul(this.value ^ number ^ (this.value >>> 15), 16777619) >>> 0;
    return this.value;
  }
}

// A Fisher-Yates shuffle, which is the same for the same text.
function shuffled(items, text) {
  const order = [...items];
  const hash = new Hash(text);
  for (let last = order.length - 1; last > 0; last--) {
    const random = hash.stir(hash.stir(last)) >>> 8;
    const other = random % (last + 1);
    [order[last], order[other]] = [order[other], order[last]];
  }
  return order;
}

// Two different files never share a name, or the browser would rename the second.
function csvName(record) {
  let name = record.id.replace(/[^\p{L}\p{M}\p{N}_-]/gu, "_");
  if (name !== record.id) name += `-${new Hash(record.id).value.toString(36)}`;
  if (!isFinished(record)) name += `.partial-${record.answers.length}-of-${record.order.length}`;
  return `answers-${name}.csv`;
}

function csvCell(value) {
  const text = Array.isArray(value) ? JSON.stringify(value) : String(value ?? "");
  // The quote keeps a spreadsheet from running text as a formula. jndkit's reader removes it.
  const harmless = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return `"${harmless.replaceAll('"', '""')}"`;
}

function saveCsv(record) {
  // By these two columns the analysis knows somebody who stopped early.
  const progress = { trials_answered: record.answers.length, trials_planned: record.order.length };
  const rows = record.answers.map((answer) => ({ ...answer, ...progress }));
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const table = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const lines = table.map((cells) => `${cells.map(csvCell).join(",")}\n`);
  const byteOrderMark = "\ufeff"; // without it, Excel misreads UTF-8
  const file = new Blob([byteOrderMark, ...lines], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: csvName(record) }).click();
}
