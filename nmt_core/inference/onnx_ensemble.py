"""Merges the search graphs of several exports into the graph of their ensemble.

The members' decoding loops become one loop, in which each member's LogSoftmax reads the mean of
all members' logits. Every member keeps its copy of the search state, and the copies stay equal
because they see the same log-probabilities and the same selection of hypotheses. So the merge
needs no TensorFlow, but all members must have the same version of the search.
"""

from collections.abc import Iterator, Sequence

from onnx import GraphProto, ModelProto, NodeProto, helper

from nmt_core.inference.onnx_graphs import get_subgraphs, iterate_graphs, set_nodes

_MEAN_LOGITS = "ensemble/logits"


def merge_search_graphs(graphs: Sequence[bytes]) -> bytes:
    """Return the serialized ensemble of `graphs`. Its outputs are those of the first member."""
    ensemble, *others = models = list(map(ModelProto.FromString, graphs))
    for index, model in enumerate(others, 1):
        _prefix_names(model.graph, f"member_{index}/")
        input_names = {graph_input.name for graph_input in ensemble.graph.input}
        ensemble.graph.input.extend(x for x in model.graph.input if x.name not in input_names)
        ensemble.opset_import.extend(
            [opset for opset in model.opset_import if opset not in ensemble.opset_import]
        )
    _merge_graphs([model.graph for model in models])
    return ensemble.SerializeToString()


def _prefix_names(root: GraphProto, prefix: str) -> None:
    """Rename every tensor of `root` and of its subgraphs, except the inputs of `root`."""
    shared_names = {"", *(graph_input.name for graph_input in root.input)}

    def add_prefix(name: str) -> str:
        return name if name in shared_names else prefix + name

    for graph in iterate_graphs(root):
        for tensor in (*graph.input, *graph.initializer, *graph.output, *graph.value_info):
            tensor.name = add_prefix(tensor.name)
        for node in graph.node:
            node.name = ""
            node.input[:] = map(add_prefix, list(node.input))
            node.output[:] = map(add_prefix, list(node.output))


def _merge_graphs(graphs: list[GraphProto]) -> None:
    """Merge `graphs` into the first one, at the node of each that is or contains LogSoftmax."""
    preceding_nodes, step_nodes, following_nodes = [], [], []
    for graph in graphs:
        (index,) = (index for index, node in enumerate(graph.node) if _has_log_softmax(node))
        preceding_nodes += graph.node[:index]
        step_nodes.append(graph.node[index])
        following_nodes += graph.node[index + 1 :]
    if step_nodes[0].op_type == "Loop":
        merged_nodes = _merge_loops(step_nodes) + following_nodes
    else:
        merged_nodes = _average_logits(step_nodes) + list(_share_selection(following_nodes))
    set_nodes(graphs[0], preceding_nodes + merged_nodes)
    graphs[0].initializer.extend(tensor for graph in graphs[1:] for tensor in graph.initializer)


def _has_log_softmax(node: NodeProto) -> bool:
    inner_nodes = (inner for subgraph in get_subgraphs(node) for inner in subgraph.node)
    return node.op_type == "LogSoftmax" or any(map(_has_log_softmax, inner_nodes))


def _merge_loops(loops: list[NodeProto]) -> list[NodeProto]:
    """Return one Loop with the variables and the bodies of all `loops`."""
    merged_body, *other_bodies = bodies = [get_subgraphs(loop)[0] for loop in loops]
    _merge_graphs(bodies)
    aliases = []
    # Inputs start with the trip count and the condition, and the body's outputs with the condition.
    for loop, body in zip(loops[1:], other_bodies, strict=True):
        for shared, own in zip(merged_body.input[:2], body.input[:2], strict=True):
            aliases.append(helper.make_node("Identity", [shared.name], [own.name]))
        loops[0].input.extend(loop.input[2:])
        loops[0].output.extend(loop.output)
        merged_body.input.extend(body.input[2:])
        merged_body.output.extend(body.output[1:])
    set_nodes(merged_body, [*aliases, *merged_body.node])
    return loops[:1]


def _average_logits(log_softmaxes: list[NodeProto]) -> list[NodeProto]:
    mean = helper.make_node("Mean", [node.input[0] for node in log_softmaxes], [_MEAN_LOGITS])
    for node in log_softmaxes:
        node.input[0] = _MEAN_LOGITS
    return [mean, *log_softmaxes]


def _share_selection(nodes: list[NodeProto]) -> Iterator[NodeProto]:
    """Replace each member's If, which selects hypotheses by its own attention, with the first's."""
    first = next((node for node in nodes if node.op_type == "If"), None)
    for node in nodes:
        if first is None or node is first or node.op_type != "If":
            yield node
        else:
            for shared_name, own_name in zip(first.output, node.output, strict=True):
                yield helper.make_node("Identity", [shared_name], [own_name])
