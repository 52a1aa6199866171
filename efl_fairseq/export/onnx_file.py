"""Writes a torch module as an ONNX file, with no second copy of its weights in memory.

The graph is traced without them, and they then go to the file one tensor at a time. On the way it
is edited: a step that is seldom needed moves into an If, and products may become 8-bit.
"""

import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from onnx.helper import make_node
from torch import Tensor, nn

GRAPH, WEIGHTS = "model.onnx", "model.onnx.data"
# A protocol buffer holds 2 GiB. Past this, the weights go in a file of their own.
MOST_INLINE_BYTES = 2**31 - 2**20
# onnxruntime maps a tensor from that file, and does not copy it, if it starts on a page.
PAGE_BYTES = 4096
# Of the one operator of our own, which is gone from the graph before it is written.
DOMAIN = "efl"
# Seven bits for weights: with eight, sums overflow on processors that lack VNNI.
WEIGHT_STEPS, STATE_STEPS = 63, 127
INT8_CONSTANTS = {
    "int8.steps": torch.tensor(float(STATE_STEPS)),
    "int8.least": torch.tensor(1e-12),
    "int8.one": torch.tensor(1.0),
    # The fast kernels take unsigned states.
    "int8.zero": torch.tensor(128, dtype=torch.uint8),
}
# For each linear layer that is to be 8-bit: what its input is divided by, and its fp32 channels.
RoundingPlan = Mapping[nn.Linear, tuple[Tensor | None, Tensor | None]]


def write(
    module: nn.Module,
    sample: Mapping[str, Tensor],
    outputs: Sequence[str],
    folder: Path,
    plan: RoundingPlan,
) -> None:
    """Writes the graph. Every input is [rows, tokens], and every output has a row for each."""
    model = _trace(module, sample, outputs)
    graph, state = model.graph, module.state_dict()
    read = {name for node in graph.node for name in node.input}
    weights = {v.name: state[v.name] for v in graph.input if v.name in state and v.name in read}
    del graph.input[len(sample) :]
    if plan:
        linears = {f"{name}.weight": plan[m] for name, m in module.named_modules() if m in plan}
        _quantize(graph, weights, linears)
    _add_branches(graph)
    standard = [entry for entry in model.opset_import if entry.domain != DOMAIN]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    if model.ByteSize() + sum(tensor.nbytes for tensor in weights.values()) > MOST_INLINE_BYTES:
        weights = _set_apart(weights, graph, folder / WEIGHTS)
    with (folder / GRAPH).open("wb") as file:
        file.write(model.SerializeToString())
        # Messages that follow one another are read as one, with their lists joined.
        for name, tensor in weights.items():
            more = GraphProto(initializer=[_stored(name, tensor)])
            file.write(ModelProto(graph=more).SerializeToString())


def _trace(module: nn.Module, sample: Mapping[str, Tensor], outputs: Sequence[str]) -> ModelProto:
    axes = {name: {0: "rows", 1: f"{name}_a_row"} for name in sample}
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The newer exporter cannot follow the shapes that dropping the padding makes.
        torch.onnx.export(
            module.eval(),
            tuple(sample.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(sample),
            output_names=list(outputs),
            dynamic_axes=axes | {name: {0: "rows"} for name in outputs},
            opset_version=17,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
        )
    return onnx.load_from_string(traced.getvalue())


def _stored(name: str, tensor: Tensor) -> TensorProto:
    return numpy_helper.from_array(tensor.numpy(), name)


def _set_apart(weights: dict[str, Tensor], graph: GraphProto, path: Path) -> dict[str, Tensor]:
    """Writes weights to a file of their own, and returns those too small to be worth it."""
    small = {name: tensor for name, tensor in weights.items() if tensor.nbytes < PAGE_BYTES}
    with path.open("wb") as file:
        for name in filter(lambda name: name not in small, weights):
            stored = _stored(name, weights[name])
            file.write(bytes(-file.tell() % PAGE_BYTES))
            set_external_data(stored, path.name, file.tell(), weights[name].nbytes)
            file.write(stored.raw_data)
            stored.ClearField("raw_data")
            graph.initializer.append(stored)
    return small


class _Choice(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, needed: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
        return torch.where(needed, then, otherwise)

    @staticmethod
    def symbolic(graph: Any, needed: Any, then: Any, otherwise: Any) -> Any:
        return graph.op(f"{DOMAIN}::Choice", needed, then, otherwise).setType(otherwise.type())


def only_if(needed: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    """Chooses by one truth value. The written graph computes `then` only if it is `needed`."""
    return _Choice.apply(needed, then, otherwise)


def _add_branches(graph: GraphProto) -> None:
    """Makes an If of the choice, and moves into it the nodes that only its `then` needs."""
    nodes = list(graph.node)
    for place, node in enumerate(nodes):
        if node.domain != DOMAIN:
            continue
        (needed, then, otherwise), before, after = node.input, nodes[:place], nodes[place + 1 :]
        wanted = {needed, otherwise, *(value.name for value in graph.output)}
        shared = _ancestors(before, wanted | {name for later in after for name in later.input})
        moved = [earlier for index, earlier in enumerate(before) if index not in shared]
        branches = {"then_branch": _branch(moved, then), "else_branch": _branch([], otherwise)}
        choice = make_node("If", [needed], node.output, **branches)
        del graph.node[:]
        graph.node.extend([*(before[index] for index in sorted(shared)), choice, *after])


def _ancestors(nodes: list[NodeProto], names: set[str]) -> set[int]:
    """Returns the places of the nodes that these values come from."""
    places = set()
    for index in reversed(range(len(nodes))):
        if names.intersection(nodes[index].output):
            places.add(index)
            names.update(nodes[index].input)
    return places


def _branch(nodes: Iterable[NodeProto], result: str) -> GraphProto:
    name = f"{result}.chosen"
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
    return helper.make_graph([*nodes, make_node("Identity", [result], [name])], name, [], [output])


def _quantize(
    graph: GraphProto,
    weights: dict[str, Tensor],
    linears: Mapping[str, tuple[Tensor | None, Tensor | None]],
) -> None:
    """Makes these linear layers 8-bit, one matrix at a time, in both `graph` and `weights`.

    As in the package, each token has a scale of its own, so a text's scores do not depend on its
    batch. onnxruntime's quantizer takes one scale a batch, and needs six copies of the weights.
    """
    nodes = []
    for node in graph.node:
        if node.op_type != "Gemm" or (name := node.input[1]) not in linears:
            nodes.append(node)
            continue
        if name in weights:
            weights |= _rounded(name, weights.pop(name), *linears[name])
        nodes += _product(node, has_outliers=f"{name}.exact" in weights)
    del graph.node[:]
    graph.node.extend(nodes)
    weights.update(INT8_CONSTANTS)


def _rounded(
    name: str, matrix: Tensor, smoothing: Tensor | None, outliers: Tensor | None
) -> dict[str, Tensor]:
    """Returns the tensors that stand for a matrix. Its input is first multiplied by `factors`."""
    smoothing = torch.ones(matrix.shape[1]) if smoothing is None else smoothing
    tensors, smoothed = {"factors": 1 / smoothing}, matrix * smoothing
    if outliers is not None:
        tensors |= {"outliers": outliers, "exact": matrix[:, outliers].T.contiguous()}
        tensors["factors"][outliers] = smoothed[:, outliers] = 0
    tensors["scale"] = smoothed.abs().amax(1).clamp_(min=1e-12) / WEIGHT_STEPS
    tensors["int8"] = (smoothed.T / tensors["scale"]).round_().to(torch.int8).contiguous()
    return {f"{name}.{suffix}": tensor for suffix, tensor in tensors.items()}


def _product(node: NodeProto, *, has_outliers: bool) -> list[NodeProto]:
    (x, weight, bias), (y,) = node.input, node.output
    nodes = []
    if has_outliers:
        nodes.append(make_node("Gather", [x, f"{weight}.outliers"], [f"{y}.outliers"], axis=1))
        nodes.append(make_node("Gemm", [f"{y}.outliers", f"{weight}.exact", bias], [f"{y}.exact"]))
    return [
        *nodes,
        make_node("Mul", [x, f"{weight}.factors"], [f"{y}.input"]),
        make_node("Abs", [f"{y}.input"], [f"{y}.size"]),
        make_node("ReduceMax", [f"{y}.size"], [f"{y}.most"], axes=[1]),
        make_node("Max", [f"{y}.most", "int8.least"], [f"{y}.range"]),
        make_node("Div", [f"{y}.range", "int8.steps"], [f"{y}.scale"]),
        make_node("Div", [f"{y}.input", f"{y}.scale"], [f"{y}.steps"]),
        make_node("QuantizeLinear", [f"{y}.steps", "int8.one", "int8.zero"], [f"{y}.rounded"]),
        make_node("MatMulInteger", [f"{y}.rounded", f"{weight}.int8", "int8.zero"], [f"{y}.sums"]),
        make_node("Cast", [f"{y}.sums"], [f"{y}.floats"], to=1),
        make_node("Mul", [f"{y}.floats", f"{weight}.scale"], [f"{y}.columns"]),
        make_node("Mul", [f"{y}.columns", f"{y}.scale"], [f"{y}.product"]),
        make_node("Add", [f"{y}.product", f"{y}.exact" if has_outliers else bias], [y]),
    ]
