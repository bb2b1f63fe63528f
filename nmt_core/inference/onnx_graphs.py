"""Traversal and editing of nested ONNX graphs."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto


def get_subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def iterate_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield `graph` and all its nested subgraphs in preorder."""
    yield graph
    for node in graph.node:
        for subgraph in get_subgraphs(node):
            yield from iterate_graphs(subgraph)


def set_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    """Replace the nodes of `graph` with copies of `nodes`, which may belong to `graph`."""
    copies = [NodeProto.FromString(node.SerializeToString()) for node in nodes]
    graph.ClearField("node")
    graph.node.extend(copies)
