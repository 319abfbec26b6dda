"""The training objectives of Moradi et al. (2021)."""

from flax import struct
from jaxtyping import Array, Float

from faithjax.faithfulness.penalty import PAPER_CLIP, PAPER_LAMBDAS


class Objective(struct.PyTreeNode):
    """loss = cross-entropy + weight · penalty(lambdas, clip) + entropy_weight · entropy.

    The numbers are pytree leaves, so changing one under `jax.jit` compiles nothing new.

    Attributes:
        lambdas: λ by test. Only the tests named are computed, so use λ = 0 to watch one.
        weight: λ_faith.
        entropy_weight: λ_ent.
        clip: The depth below which a log-probability gives no gradient.
        renormalize: Whether `zero_out_max` renormalises the remaining weights.
    """

    lambdas: dict[str, float] = struct.field(default_factory=dict)
    weight: float = 1.0
    entropy_weight: float = 0.0
    clip: float = PAPER_CLIP
    renormalize: bool = struct.field(pytree_node=False, default=True)

    def total(
        self,
        cross_entropy: Float[Array, ""],
        penalty: Float[Array, ""],
        entropy: Float[Array, ""],
    ) -> Float[Array, ""]:
        """The loss, from its terms."""
        return cross_entropy + self.weight * penalty + self.entropy_weight * entropy


OBJECTIVES = {
    "baseline": Objective(),
    "zom": Objective({"zero_out_max": 1.0}),
    "uni": Objective({"uniform": 1.0}),
    "perm": Objective({"random_permute": 1.0}),
    "all": Objective(dict(PAPER_LAMBDAS)),
    "ent": Objective(entropy_weight=0.04),
}
