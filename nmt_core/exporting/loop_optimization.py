"""In-place optimizations of ONNX Loop nodes, chiefly loop-invariant code motion.

TensorFlow passes every weight to a loop as a loop-carried variable. ONNX Runtime would copy it at
each iteration, and could not prepack it for its matmuls.
"""

from collections.abc import Iterator
from itertools import count

from onnx import GraphProto, NodeProto, helper

from nmt_core.inference.onnx_graphs import get_subgraphs, iterate_graphs, set_nodes


def hoist_loop_invariants(root: GraphProto) -> None:
    """Move initializers to `root`, and invariant variables and nodes out of each loop."""
    _make_names_unique(root, {}, count())
    for graph in list(iterate_graphs(root))[1:]:
        root.initializer.extend(graph.initializer)
        graph.ClearField("initializer")
    _hoist_recursively(root)


def remove_output_identities(root: GraphProto) -> None:
    """Remove the Identity nodes that copy a node's result to an output of a loop body."""
    for body in reversed(list(iterate_graphs(root))[1:]):
        local_names = {name for node in body.node for name in node.output}
        output_names = {output.name for output in body.output}
        replacements, kept_nodes = {}, []
        for node in body.node:
            is_output_identity = node.op_type == "Identity" and node.output[0] in output_names
            if is_output_identity and node.input[0] in local_names - output_names:
                replacements[node.output[0]] = node.input[0]
                output_names.add(node.input[0])
            else:
                kept_nodes.append(node)
        for output in body.output:
            output.name = replacements.get(output.name, output.name)
        for node in (node for graph in iterate_graphs(body) for node in graph.node):
            node.input[:] = [replacements.get(name, name) for name in node.input]
        body.ClearField("value_info")
        set_nodes(body, kept_nodes)


def localize_initializers(root: GraphProto) -> None:
    """Move each initializer of `root` that exactly one subgraph uses into that subgraph.

    ONNX Runtime prepacks a weight only if it is in the matmul's graph or in that graph's parent.
    Otherwise it packs the weight at each iteration, which for one sentence is slower than the
    matmul.
    """
    graphs = list(iterate_graphs(root))
    used_names = list(map(get_used_names, graphs))
    for index in reversed(range(len(root.initializer))):
        name = root.initializer[index].name
        consumers = [graph for graph, used in zip(graphs, used_names, strict=True) if name in used]
        if len(consumers) == 1 and consumers[0] is not root:
            consumers[0].initializer.append(root.initializer.pop(index))


def get_used_names(graph: GraphProto) -> set[str]:
    """Return the names of the node inputs and the outputs of `graph`, without its subgraphs."""
    node_inputs = {name for node in graph.node for name in node.input}
    return node_inputs | {output.name for output in graph.output}


def _make_names_unique(
    graph: GraphProto, outer_names: dict[str, str], counter: Iterator[int]
) -> None:
    """Rename all tensors except the model's inputs and outputs, so nodes can change graphs."""
    public_names = set() if outer_names else {x.name for x in (*graph.input, *graph.output)}
    new_names = outer_names | {"": ""} | {name: name for name in public_names}
    local_names = [x.name for x in (*graph.input, *graph.initializer)]
    local_names += (name for node in graph.node for name in node.output)
    new_names |= {
        name: f"t{next(counter)}" for name in local_names if name and name not in public_names
    }
    for tensor in (*graph.input, *graph.initializer, *graph.output):
        tensor.name = new_names[tensor.name]
    graph.ClearField("value_info")
    for node in graph.node:
        node.name = ""
        node.input[:] = [new_names[name] for name in node.input]
        node.output[:] = [new_names[name] for name in node.output]
        for subgraph in get_subgraphs(node):
            _make_names_unique(subgraph, new_names, counter)


def _hoist_recursively(graph: GraphProto) -> None:
    nodes: list[NodeProto] = []
    for node in graph.node:
        for subgraph in get_subgraphs(node):
            _hoist_recursively(subgraph)
        if node.op_type == "Loop":
            nodes += _remove_invariant_variables(node) + _pop_invariant_nodes(*get_subgraphs(node))
        nodes.append(node)
    set_nodes(graph, nodes)


def _remove_invariant_variables(loop: NodeProto) -> list[NodeProto]:
    """Remove the loop-carried variables that the body returns unchanged.

    Return Identity nodes that define their names in the enclosing graph.
    """
    (body,) = get_subgraphs(loop)
    aliases = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    for scalar_input in body.input[:2]:
        scalar_input.type.tensor_type.shape.SetInParent()  # tf2onnx leaves their rank unset.
    identities = []
    # Inputs start with the trip count and the condition, and the body's outputs with the condition.
    for index in reversed(range(len(body.input) - 2)):
        source_name = body.output[index + 1].name
        while source_name in aliases:
            source_name = aliases[source_name]
        if source_name == body.input[index + 2].name:
            for name in source_name, loop.output[index]:
                identities.append(helper.make_node("Identity", [loop.input[index + 2]], [name]))
            del loop.input[index + 2], loop.output[index]
            del body.input[index + 2], body.output[index + 1]
    return identities


def _pop_invariant_nodes(body: GraphProto) -> list[NodeProto]:
    """Remove and return the nodes of a loop body that do not depend on its inputs."""
    varying_names = {body_input.name for body_input in body.input}
    output_names = {output.name for output in body.output}
    invariant_nodes, kept_nodes = [], []
    for node in body.node:
        is_varying = get_subgraphs(node) or varying_names.intersection(node.input)
        if is_varying or output_names.intersection(node.output):
            varying_names.update(node.output)
            kept_nodes.append(node)
        else:
            invariant_nodes.append(NodeProto.FromString(node.SerializeToString()))
    set_nodes(body, kept_nodes)
    return invariant_nodes
