"""The shape of a graph network, and how it is trained."""

from dataclasses import dataclass

from kerasgx.layers.checks import check_choice, check_count, check_rate


@dataclass(frozen=True)
class Architecture:
    """A graph network and how to train it. Each field is an option of `from_data`."""

    name: str
    units: int = 64
    """Size of a hidden layer; in GAT, of each head."""
    num_layers: int = 2
    dropout: float = 0.5
    edge_dropout: float = 0.0
    """Of attention weights (GAT) or of propagated edges (APPNP)."""
    jumping_knowledge: str | None = None
    """`"concat"` or `"max"`: classify from all layers' outputs (Xu et al., 2018)."""

    num_heads: int = 1
    output_heads: int = 1
    attention: str | None = None
    """`GraphAttention`'s rule. None makes a GAT take the plain mean."""
    residual: bool = False
    """In GAT: residual node features in place of self-loops."""
    steps: int = 0
    """APPNP's propagation steps."""
    teleport: float = 0.1
    """APPNP's and GCNII's alpha."""
    identity_strength: float = 0.5
    """GCNII's lambda."""
    aggregation: str = "mean"
    """How a residual network joins its neighbours' messages: `"mean"` or `"sum"`."""
    input_dropout: float = 0.0
    """In a residual network: of the nodes' features. Its `dropout` is inside the blocks."""
    edge_values: int = 0
    """How many values an edge has. The data decides this, so it is no option."""

    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    """An L2 penalty of half this, on the first layer's weights."""
    later_weight_decay: float = 0.0
    """The same for the layers after it."""
    consistency: float = 0.0
    """Weight of a loss that makes two dropout passes agree on all nodes (Feng et al., 2020)."""
    weight_averaging: float = 0.0
    """Momentum of a running average of the weights, which is what is validated and kept."""
    validate_penalty: bool = True
    """Whether the validation and test loss include the weight penalty, as they do in Keras."""
    anneal: bool = False
    """Whether the learning rate falls to 0 over the epochs, with clipped gradients."""
    batch_size: int | None = None
    """Of a model of whole graphs."""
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
        return rounds + self.starts_with_edge_values

    @property
    def hops(self) -> int:
        """How many edges away a node can influence another."""
        # Convolutions also read the degree of the farthest nodes.
        return self.rounds + self.convolves
