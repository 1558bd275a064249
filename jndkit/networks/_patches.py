"""Running a convolutional network only where a local change to a picture can reach.

A change inside one box alters each early layer inside a box that is a little larger. The rest of
that layer is as it was for the original, which is computed once. A layer's values inside its box
are called its patch. A test holds this pass to the whole pass, on random layers and boxes.
"""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional

Box: TypeAlias = tuple[slice, slice]  # rows and columns
Filler: TypeAlias = Callable[[Tensor], Tensor]  # from a patch to the values in another box

_SLIDING = {nn.Conv2d, nn.AvgPool2d, nn.MaxPool2d, functional.avg_pool2d, functional.max_pool2d}
# These mix no places, provided that they keep the height and the width.
_POINTWISE = {
    nn.BatchNorm2d,
    nn.Hardswish,
    nn.Identity,
    nn.ReLU,
    nn.ReLU6,
    nn.SiLU,
    functional.relu,
    operator.add,
    operator.getitem,
    operator.mul,
    torch.cat,
    torch.unsqueeze,
}


class _Reach(NamedTuple):
    """How a layer slides along one axis."""

    span: int  # of its kernel, with any dilation
    stride: int
    padding: int


class _Extent(NamedTuple):
    """Where a change goes along one axis of a layer."""

    changed: slice  # the outputs that may change
    needed: slice  # the inputs that they need
    kept: slice  # where those outputs lie in what the layer makes of those inputs


class _Step(NamedTuple):
    """One layer that works on patches."""

    node: fx.Node
    fillers: dict[fx.Node, Filler]  # for each input, from its patch to the box that is needed
    kept: Box  # the part of the result that is this layer's patch


def box_around(support: np.ndarray) -> Box:
    """The smallest box that holds a mask, which is H x W or H x W x 3."""
    rows, columns = support.nonzero()[:2]
    return (
        slice(int(rows.min()), int(rows.max()) + 1),
        slice(int(columns.min()), int(columns.max()) + 1),
    )


def patched(module: fx.GraphModule, original: Tensor, box: Box) -> Callable[[Tensor], object]:
    """`module`, for batches that equal `original` (1 x 3 x H x W) outside `box`."""
    interpreter = fx.Interpreter(module)
    first = next(iter(module.graph.nodes))
    steps, to_whole = _plan(interpreter, module, original, box)

    def forward(batch: Tensor) -> object:
        patches = {first: _inside(batch, box)}
        for step in steps:
            inputs = {source: fill(patches[source]) for source, fill in step.fillers.items()}
            patches[step.node] = _inside(_run(interpreter, step.node, inputs), step.kept)
            for spent in _last_used_by(interpreter, step.node):
                del patches[spent]
        # The interpreter skips each layer that it is given a value for, and runs the rest whole.
        done = dict.fromkeys([first, *(step.node for step in steps)])
        whole = {node: fill(patches[node]) for node, fill in to_whole.items()}
        return interpreter.run(initial_env=done | whole)

    return forward


def _plan(
    interpreter: fx.Interpreter, module: fx.GraphModule, original: Tensor, box: Box
) -> tuple[list[_Step], dict[fx.Node, Filler]]:
    """Follow the box through the layers, until one is of an unknown kind or is filled by it.

    Returns those steps, and for each result that later layers need, the way from patch to whole.
    """
    first, *nodes = module.graph.nodes
    originals = {first: original}  # the original's values, at the layers that are still needed
    boxes = {first: box}
    steps = []
    for node in nodes:
        reach = _reach(module, node)
        if reach is None:
            break
        inputs = {source: originals[source] for source in node.all_input_nodes}
        output = _run(interpreter, node, dict(inputs))
        size, *other_sizes = {value.shape[-2:] for value in inputs.values()}
        new_size = output.shape[-2:]
        if other_sizes or (_kind(module, node) in _POINTWISE and new_size != size):
            break

        touched = _hull(boxes[source] for source in inputs)
        down = _along(touched[0], reach[0], size[0], new_size[0])
        across = _along(touched[1], reach[1], size[1], new_size[1])
        if (down.changed, across.changed) == _whole(output):
            break

        needed = (down.needed, across.needed)
        fillers = {source: _filler(inputs[source], boxes[source], needed) for source in inputs}
        steps.append(_Step(node, fillers, kept=(down.kept, across.kept)))
        originals[node] = output
        boxes[node] = (down.changed, across.changed)
        for spent in _last_used_by(interpreter, node):
            del originals[spent]

    to_whole = {
        node: _filler(values, boxes[node], _whole(values)) for node, values in originals.items()
    }
    return steps, to_whole


def _run(interpreter: fx.Interpreter, node: fx.Node, inputs: dict[fx.Node, Tensor]) -> Tensor:
    interpreter.env = inputs
    return interpreter.run_node(node)


def _last_used_by(interpreter: fx.Interpreter, node: fx.Node) -> list[fx.Node]:
    """The layers whose values can be dropped once this one has run."""
    return interpreter.user_to_last_uses.get(node, [])


def _kind(module: fx.GraphModule, node: fx.Node) -> object:
    """A layer's class, or the function that it calls."""
    if node.op == "call_module":
        return type(module.get_submodule(str(node.target)))
    return node.target


def _reach(module: fx.GraphModule, node: fx.Node) -> tuple[_Reach, _Reach] | None:
    """Down and across, or None for a layer of an unknown kind."""
    kind = _kind(module, node)
    if kind in _POINTWISE:
        one_place = _Reach(span=1, stride=1, padding=0)
        return one_place, one_place
    if kind not in _SLIDING or len(node.args) > 4:  # later arguments differ between the functions
        return None

    if node.op == "call_module":
        given = vars(module.get_submodule(str(node.target)))
    else:
        by_position = zip(("kernel_size", "stride", "padding"), node.args[1:], strict=False)
        given = dict(by_position) | node.kwargs
    if given.get("padding_mode", "zeros") != "zeros" or isinstance(given.get("padding"), str):
        return None

    def along(axis: int) -> _Reach:
        kernel = _on_axis(given["kernel_size"], axis)
        dilation = _on_axis(given.get("dilation", 1), axis)
        stride = _on_axis(given.get("stride") or kernel, axis)  # pooling strides by its kernel
        padding = _on_axis(given.get("padding", 0), axis)
        return _Reach((kernel - 1) * dilation + 1, stride, padding)

    return along(0), along(1)


def _on_axis(setting: int | tuple[int, int], axis: int) -> int:
    return setting if isinstance(setting, int) else setting[axis]


def _along(touched: slice, reach: _Reach, size: int, new_size: int) -> _Extent:
    """Follow the `touched` inputs through a layer that has `size` inputs and `new_size` outputs.

    Output i sees the inputs from `i * stride - padding`, and `span` of them. The needed inputs
    start on a stride and cover the padding, so the layer runs on them as it is.
    """
    span, stride, padding = reach
    first = (touched.start + padding - span) // stride + 1
    first = min(max(first, 0), new_size - 1)
    stop = (touched.stop - 1 + padding) // stride + 1
    stop = max(min(stop, new_size), first + 1)  # never empty, even if no output sees the change
    skipped = max((first * stride - padding) // stride, 0)  # outputs before the needed inputs
    needed_stop = min((stop - 1) * stride - padding + span, size)
    return _Extent(
        changed=slice(first, stop),
        needed=slice(skipped * stride, needed_stop),
        kept=slice(first - skipped, stop - skipped),
    )


def _filler(original: Tensor, have: Box, want: Box) -> Filler:
    """From a batch's values in one box to those in another, with the original's around them."""
    both = _hull([have, want])
    have_rows, have_columns = _within(have, both)
    wanted = _within(want, both)
    if both == have:
        return lambda patch: _inside(patch, wanted)
    surround = _inside(original, both).clone()  # a later layer may write over the original's

    def fill(patch: Tensor) -> Tensor:
        filled = torch.cat([surround] * len(patch))
        filled[..., have_rows, have_columns] = patch
        return _inside(filled, wanted)

    return fill


def _inside(values: Tensor, box: Box) -> Tensor:
    rows, columns = box
    return values[..., rows, columns]


def _within(box: Box, frame: Box) -> Box:
    """The box, counted from the corner of a frame that holds it."""
    rows, columns = box
    top = frame[0].start
    left = frame[1].start
    return slice(rows.start - top, rows.stop - top), slice(
        columns.start - left, columns.stop - left
    )


def _hull(boxes: Iterable[Box]) -> Box:
    """The smallest box that holds them all."""
    all_rows, all_columns = zip(*boxes, strict=True)
    return _covering(all_rows), _covering(all_columns)


def _covering(ranges: tuple[slice, ...]) -> slice:
    return slice(min(one.start for one in ranges), max(one.stop for one in ranges))


def _whole(values: Tensor) -> Box:
    height, width = values.shape[-2:]
    return slice(0, height), slice(0, width)
