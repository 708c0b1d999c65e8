"""A model's sizes. The defaults are those of DeepSeek-V4-Flash."""

from dataclasses import dataclass, replace

HEAD_WIDTH = 512
INDEXER_WIDTH = 128
WINDOW = 128
# Compression ratios. A layer with ratio 0 has only its window.
CSA = 4
HCA = 128


@dataclass(frozen=True)
class Config:
    ratios: tuple[int, ...] = (0, 0, *(CSA, HCA) * 20, CSA)
    hash_layers: int = 3
    vocabulary: int = 129280
    hidden: int = 4096
    heads: int = 64
    query_rank: int = 1024
    output_groups: int = 8
    output_rank: int = 1024
    indexer_heads: int = 64
    indexer_top_k: int = 512
    experts: int = 256
    chosen_experts: int = 6
    expert_width: int = 2048
    # V4.1's hyper-connections: a site combines with the pre of the site before.
    pre_from_previous: bool = False

    def __post_init__(self) -> None:
        if not set(self.ratios) <= {0, CSA, HCA}:
            raise ValueError(f"ratios is {self.ratios}, but each must be 0, {CSA} or {HCA}")
        if self.heads % self.output_groups != 0:
            raise ValueError(f"{self.heads} heads do not divide into {self.output_groups} output groups")


# A layer of each kind, small enough for the CPU harness.
SMALL = Config(
    ratios=(0, CSA, HCA, CSA),
    hash_layers=1,
    vocabulary=64,
    hidden=128,
    heads=4,
    query_rank=64,
    output_groups=2,
    output_rank=64,
    indexer_heads=16,
    indexer_top_k=48,
    experts=4,
    chosen_experts=2,
    expert_width=64,
)

# The models with random weights that dsv4.train knows by name.
MODELS = {
    "small": SMALL,
    "small-v4.1": replace(SMALL, pre_from_previous=True),
    # V4-Flash's widths, with a layer of each kind and few experts.
    "shallow": Config(ratios=SMALL.ratios, hash_layers=1, experts=8, vocabulary=4096),
    # All of V4-Flash's layers, narrowed to fit one GPU.
    "narrow": Config(
        vocabulary=4096,
        hidden=512,
        heads=8,
        query_rank=256,
        output_groups=2,
        output_rank=256,
        indexer_heads=16,
        experts=8,
        chosen_experts=2,
        expert_width=256,
    ),
}
