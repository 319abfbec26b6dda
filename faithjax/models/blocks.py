"""A model's attention blocks, each written as a sum over the positions that it reads."""

from typing import NamedTuple, Protocol, runtime_checkable

from flax import struct
from jaxtyping import Array, Bool, Float

from faithjax.models.interface import Params


class Block(struct.PyTreeNode):
    """One attention sublayer. All positions of the model are numbered in one sequence.

    Key j gives query i the term gain_i · Σ_h weights_hij · values_hj · kernel_h. These terms, the
    residual and any biases add up to the output.

    Attributes:
        weights: The attention.
        values: What each head reads.
        kernel: The output projection, by head.
        gain: The factor of a norm after the attention, with its deviation held fixed, or else 1.
        residual: What the query's own input adds.
        output: The block's result.
        first_query: The number of the first query's position.
        first_key: That of the first key's.
    """

    weights: Float[Array, "*layer batch head query key"]
    values: Float[Array, "*layer batch head key size"]
    kernel: Float[Array, "*layer head size width"]
    gain: Float[Array, "*layer batch query width"]
    residual: Float[Array, "*layer batch query width"]
    output: Float[Array, "*layer batch query width"]
    first_query: int = struct.field(pytree_node=False)
    first_key: int = struct.field(pytree_node=False)


class Blocks(NamedTuple):
    """All blocks of one teacher-forced pass.

    Attributes:
        stacks: In the order in which they run. Each lists the blocks of a layer in their order,
            and their arrays have a leading axis for the layers.
        first_source: The number of the source's first position.
        first_target: That of the start token. The target's positions are the last.
    """

    stacks: list[tuple[Block, ...]]
    first_source: int
    first_target: int


@runtime_checkable
class HasBlocks(Protocol):
    """A model in which nothing but attention mixes positions. ALTI+ needs this."""

    def blocks(
        self,
        params: Params,
        source_embeddings: Float[Array, "batch source width"],
        mask: Bool[Array, "batch source"],
        target_embeddings: Float[Array, "batch target width"],
    ) -> Blocks: ...
