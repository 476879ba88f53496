"""The shape of a graph network, and how it is trained."""

from dataclasses import dataclass

from kerasgx.layers.checks import check_choice, check_count, check_rate


@dataclass(frozen=True)
class Architecture:
    """A graph network and how to train it. Most fields are options of `from_data`."""

    name: str
    units: int = 64
    """This is the size of a hidden layer, or in GAT of each head."""
    num_layers: int = 2
    dropout: float = 0.5
    edge_dropout: float = 0.0
    """Training drops this share of the neighbours' weights (GAT, SAGE) or of the edges (APPNP)."""
    jumping_knowledge: str | None = None
    """`"concat"` or `"max"`: classify from all layers' outputs (Xu et al., 2018)."""

    num_heads: int = 1
    output_heads: int = 1
    attention: str | None = None
    """`GraphAttention` scores edges by this rule. None makes a GAT take the plain mean."""
    residual: bool = False
    """Whether a GAT or SAGE layer adds each node's own features, in place of a self-loop."""
    steps: int = 0
    """APPNP propagates for this many steps."""
    teleport: float = 0.1
    """APPNP and GCNII mix this share of a node's first state back in. It is their alpha."""
    identity_strength: float = 0.5
    """This is GCNII's lambda. A smaller one keeps each layer closer to the identity."""
    aggregation: str = "mean"
    """How a residual network joins its neighbours' messages: `"mean"` or `"sum"`."""
    input_dropout: float = 0.0
    """A residual network drops this share of the features. Its `dropout` is inside the blocks."""
    edge_values: int = 0
    """How many values an edge has. The data decides this, so it is no option."""

    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    """The first layer's weights get an L2 penalty of half this value."""
    later_weight_decay: float = 0.0
    """The later layers' weights get an L2 penalty of half this value."""
    consistency: float = 0.0
    """This weights a loss that makes two dropout passes agree on all nodes (Feng et al., 2020)."""
    weight_averaging: float = 0.0
    """Above 0, a running average of the weights with this momentum is validated and kept."""
    validate_penalty: bool = True
    """Whether the validation and test loss include the weight penalty, as they do in Keras."""
    anneal: bool = False
    """Whether the learning rate falls to 0 over the epochs, with clipped gradients."""
    batch_size: int | None = None
    """A training step takes this many whole graphs, or with a `fanout` this many nodes."""
    epochs: int = 1000
    patience: int = 100

    def __post_init__(self) -> None:
        for name in ("units", "num_layers", "num_heads", "output_heads"):
            check_count(name, getattr(self, name))
        check_count("steps", self.steps, minimum=0)
        check_rate("dropout", self.dropout)
        check_rate("edge_dropout", self.edge_dropout)
        check_rate("input_dropout", self.input_dropout)
        check_choice("aggregation", self.aggregation, ("mean", "sum"))
        check_choice("jumping_knowledge", self.jumping_knowledge, (None, "concat", "max"))

    @property
    def self_loops(self) -> bool:
        return not (self.residual or self.name == "residual")

    @property
    def attends(self) -> bool:
        """Whether it takes a weighted mean of whichever neighbours it is shown."""
        return self.name in ("gat", "gatv2", "sage")

    @property
    def starts_with_edge_values(self) -> bool:
        """Whether its first layer gathers the edges' values, because the later ones cannot."""
        return self.edge_values > 0 and self.name in ("appnp", "gcnii")

    @property
    def convolves(self) -> bool:
        """Whether it sums neighbours, scaled by degrees, rather than taking a weighted mean."""
        return self.name in ("gcn", "gcnii", "appnp")

    @property
    def rounds(self) -> int:
        """How many edges a message can travel."""
        rounds = self.steps if self.name in ("appnp", "mlp") else self.num_layers
        return rounds + 1 if self.starts_with_edge_values else rounds

    @property
    def hops(self) -> int:
        """How many edges away a node can influence another."""
        # Convolutions also read the degree of the farthest nodes.
        return self.rounds + 1 if self.convolves else self.rounds
