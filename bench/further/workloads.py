"""The further programs: each one's sizes, its other spelling, and the least work that it needs."""

from functools import partial

from bench.program import ELEMENT_BYTES, Cost, Workload

further = partial(Workload, family="further")


def strided_conv_cost(B: int, C: int, H: int, W: int, F: int) -> Cost:
    results = B * F * ((H + 1) // 2) * ((W + 1) // 2)
    return Cost(4 * (B * C * H * W + 9 * F * C + results), 18 * C * results)


def padded_attention_cost(B: int, S: int, H: int, E: int, T: str = "f32") -> Cost:
    """Three quarters of the keys are visible, on average."""
    return Cost(ELEMENT_BYTES[T] * 4 * B * S * H * E, 3 * B * H * S * S * E)


def window_attention_cost(H: int, G: int, S: int, E: int, window: int, T: str = "f32") -> Cost:
    return Cost(ELEMENT_BYTES[T] * 2 * (H + G) * S * E, 4 * H * S * min(window, S) * E)


WORKLOADS = [
    further(
        "column_stats",
        lambda M, N: Cost(4 * (M + 2) * N, 4 * M * N),
        cpu="M=32768 N=512",
        gpu="M=262144 N=512",
        awkward="M=1 N=1, M=257 N=3, M=1031 N=12, M=19 N=67",
        spelling="by_rows",
    ),
    further(
        "channel_softmax",
        lambda B, C, P: Cost(8 * B * C * P, 5 * B * C * P),
        cpu="B=16 C=21 P=16384",
        gpu="B=64 C=21 P=65536",
        awkward="B=0 C=2 P=3, B=1 C=1 P=1, B=3 C=7 P=67",
        spelling="by_images",
    ),
    further(
        "unit_vectors",
        lambda M, N: Cost(8 * M * N, 3 * M * N),
        cpu=f"M={2**21} N=3",
        gpu=f"M={2**25} N=3",
        awkward="M=0 N=3, M=5 N=17, M=259 N=3",
    ),
    further(
        "cross_entropy",
        lambda M, N: Cost(4 * M * (N + 2), 4 * M * N),
        cpu=f"M={2**19} N=10",
        gpu=f"M={2**23} N=10",
        awkward="M=1 N=1, M=3 N=67, M=131 N=10",
        spelling="one_hot",
    ),
    further(
        "standardize",
        lambda M, N: Cost(8 * M * N, 6 * M * N),
        cpu="M=3 N=3000000",
        gpu="M=3 N=40000000",
        awkward="M=1 N=1, M=17 N=9, M=3 N=20011",
    ),
    further(
        "small_products",
        lambda B, M, N, K: Cost(4 * B * (M * K + K * N + M * N), 2 * B * M * N * K),
        cpu="B=65536 M=8 N=8 K=8",
        gpu=f"B={2**20} M=8 N=8 K=8",
        awkward="B=2 M=3 N=2 K=0, B=3 M=9 N=17 K=7, B=5 M=7 N=8 K=8, B=67 M=3 N=4 K=5",
        spelling="by_terms",
    ),
    further(
        "strided_conv",
        strided_conv_cost,
        cpu="B=8 C=64 H=56 W=56 F=128",
        gpu="B=128 C=64 H=56 W=56 F=128",
        awkward="B=1 C=1 H=1 W=1 F=1, B=1 C=3 H=6 W=36 F=7, B=2 C=5 H=9 W=7 F=17",
        spelling="guarded",
    ),
    further(
        "depthwise_conv",
        lambda B, H, W, C: Cost(8 * B * H * W * C, 20 * B * H * W * C),
        cpu="B=16 H=56 W=56 C=144",
        gpu="B=256 H=56 W=56 C=144",
        awkward="B=1 H=1 W=1 C=1, B=1 H=2 W=19 C=3, B=2 H=3 W=9 C=36, B=2 H=7 W=5 C=19",
        spelling="padded",
    ),
    further(
        "padded_attention",
        padded_attention_cost,
        cpu="B=4 S=384 H=12 E=64",
        gpu="B=32 S=1024 H=16 E=64 T=f16",
        awkward="B=1 S=1 H=1 E=1, B=2 S=17 H=2 E=8 T=f16, B=3 S=150 H=2 E=64 T=f16, "
        "B=3 S=35 H=2 E=9",
        spelling="in_steps",
    ),
    further(
        "window_attention",
        window_attention_cost,
        cpu="H=8 G=2 S=2048 E=64 window=256",
        gpu="H=32 G=8 S=8192 E=128 window=1024 T=f16",
        awkward="""H=1 G=1 S=3 E=1 window=1, H=3 G=3 S=7 E=5 window=9,
            H=4 G=2 S=150 E=72 window=70 T=f16, H=4 G=2 S=67 E=9 window=19""",
        spelling="by_ranges",
    ),
    further(
        "edges",
        lambda H, W: Cost(4 * H * W, 28 * H * W),
        cpu="H=2160 W=3840",
        gpu="H=8192 W=8192",
        awkward="H=4 W=9, H=5 W=5, H=15 W=40, H=19 W=71",
        spelling="by_windows",
    ),
    further(
        "equalize",
        lambda H, W: Cost(2 * H * W, H * W),
        cpu="H=2160 W=3840",
        gpu="H=8192 W=8192",
        awkward="H=0 W=3, H=1 W=1, H=37 W=67",
    ),
    further(
        "int8_linear",
        lambda M, N, K: Cost(M * K + N * K + M * N + 4 * N, 2 * M * N * K, integer_product=True),
        cpu="M=512 N=1024 K=1024",
        gpu="M=4096 N=4096 K=4096",
        awkward="M=2 N=3 K=0, M=1 N=7 K=257, M=131 N=266 K=400, M=17 N=35 K=63",
    ),
    further(
        "q4_matvec",
        lambda N, K: Cost(N * K // 2 + N * K // 16 + 4 * (N + K), 2 * N * K),
        cpu="N=11008 K=4096",
        gpu="N=28672 K=8192",
        awkward="N=1 K=32, N=3 K=1056, N=19 K=96",
        spelling="by_groups",
    ),
    further(
        "wave",
        lambda H, W, steps: Cost(16 * H * W, 8 * H * W * steps),
        cpu="H=512 W=512 steps=50",
        gpu="H=2048 W=2048 steps=100",
        awkward="H=1 W=1 steps=2, H=2 W=67 steps=3, H=17 W=19 steps=6",
        spelling="by_cases",
    ),
    further(
        "nbody",
        lambda N: Cost(28 * N, 19 * N * N),
        cpu="N=4096",
        gpu="N=16384",
        awkward="N=0, N=1, N=131",
        spelling="by_components",
    ),
    further(
        "transpose",
        lambda M, N: Cost(8 * M * N, 0),
        cpu="M=4096 N=2048",
        gpu="M=16384 N=8192",
        awkward="M=0 N=3, M=1 N=9, M=68 N=132, M=67 N=35",
    ),
    further(
        "to_planes",
        lambda B, H, W, C: Cost(5 * B * H * W * C, 3 * B * H * W * C),
        cpu="B=64 H=224 W=224 C=3",
        gpu="B=1024 H=224 W=224 C=3",
        awkward="B=1 H=1 W=1 C=1, B=1 H=3 W=5 C=17, B=2 H=7 W=37 C=3",
    ),
    further(
        "row_scan",
        lambda M, N: Cost(8 * M * N, M * N),
        cpu="M=4096 N=2048",
        gpu="M=32768 N=4096",
        awkward="M=3 N=0, M=2 N=259, M=2 N=8204, M=19 N=35",
        spelling="by_steps",
    ),
    further(
        "offsets",
        lambda N: Cost(8 * N, N),
        cpu=f"N={2**23}",
        gpu=f"N={2**26}",
        awkward="N=0, N=1, N=20011",
    ),
    further(
        "recurrence",
        lambda S, D: Cost(12 * S * D, 2 * S * D),
        cpu="S=2048 D=2048",
        gpu="S=2048 D=32768",
        awkward="S=0 D=3, S=1 D=1, S=18 D=67",
        spelling="from_result",
    ),
]
