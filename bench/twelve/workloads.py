"""The twelve workloads: each one's sizes, and the least work that it needs."""

from bench.program import ELEMENT_BYTES, Cost, Workload


def linear_cost(M: int, N: int, K: int, T: str = "f32") -> Cost:
    return Cost(ELEMENT_BYTES[T] * (M * K + N * K + N + M * N), 2 * M * N * K)


def attention_cost(H: int, S: int, E: int, T: str = "f32") -> Cost:
    return Cost(ELEMENT_BYTES[T] * 4 * H * S * E, 2 * H * S * (S + 1) * E)


def pagerank_cost(V: int, E: int, steps: int) -> Cost:
    return Cost(4 * (E + 3 * V), steps * (E + 4 * V), steps * 4 * (E + 4 * V))


def decode_cost(
    L: int, D: int, H: int, G: int, E: int, F: int, V: int, S: int, pos: int, W: str
) -> Cost:
    weights = V * D + D + L * D * (2 + 2 * H * E + 2 * G * E + 3 * F)
    fixed, each_position = ELEMENT_BYTES[W] * weights + 4 * V, 8 * L * G * E
    flops = 2 * weights + 4 * L * H * E * (pos + 1)
    return Cost(fixed + each_position * S, flops, fixed + each_position * (pos + 1))


ROWS = "M=0 N=5, M=1 N=1, M=7 N=9, M=9 N=7, M=15 N=17, M=17 N=63, M=3 N=257 !, M=65 N=255"
LONG_ROWS = "M=257 N=15, M=16 N=64, M=5 N=1024, M=3 N=4096, M=2 N=20011"
DECODE_ODD = "L=2 D=24 H=4 G=2 E=6 F=17 V=65 S=9"
DECODE_135M = "L=30 D=576 H=9 G=3 E=64 F=1536 V=49152 S=512 pos=255 W=bf16"
DECODE_1B = "L=16 D=2048 H=32 G=8 E=64 F=8192 V=128256 S=512 pos=255 W=bf16"
DECODE_TINY = "L=2 D=32 H=4 G=2 E=8 F=48 V=100 S=16 pos=9 W=bf16"

WORKLOADS = [
    Workload(
        "bias_gelu",
        lambda M, N: Cost(4 * (2 * M * N + N), 10 * M * N),
        cpu="M=4096 N=2048",
        gpu="M=16384 N=8192",
        tiny="M=16 N=64",
        prime="M=4093 N=2053",
        tenfold="M=40960 N=2048",
        awkward=f"{ROWS}, {LONG_ROWS}, M=3 N=0",
        fused=True,
    ),
    Workload(
        "softmax",
        lambda M, N: Cost(8 * M * N, 5 * M * N),
        cpu="M=8192 N=1024",
        gpu="M=32768 N=4096",
        tiny="M=16 N=64",
        prime="M=8191 N=1021",
        tenfold="M=8192 N=10240",
        awkward=f"{ROWS}, {LONG_ROWS}, M=3 N=0",
        fused=True,
    ),
    Workload(
        "add_layernorm",
        lambda M, N: Cost(4 * (3 * M * N + 2 * N), 8 * M * N),
        cpu="M=8192 N=1024",
        gpu="M=32768 N=4096",
        tiny="M=16 N=64",
        prime="M=8191 N=1021",
        tenfold="M=81920 N=1024",
        awkward=f"{ROWS}, {LONG_ROWS}",
        fused=True,
    ),
    Workload(
        "linear",
        linear_cost,
        cpu="M=1024 N=1024 K=1024",
        gpu="M=4096 N=4096 K=4096 T=f16",
        tiny="M=32 N=48 K=64",
        prime="M=1021 N=1031 K=1019",
        tenfold="M=2208 N=2208 K=2208",
        awkward="""M=0 N=3 K=2, M=3 N=0 K=2, M=2 N=3 K=0, M=1 N=1 K=1, M=7 N=9 K=15,
            M=17 N=65 K=63 !,
            M=1 N=257 K=255, M=255 N=7 K=17, M=64 N=64 K=64, M=13 N=17 K=1031,
            M=1 N=1 K=1 T=f16, M=9 N=15 K=7 T=f16, M=65 N=17 K=257 T=f16 !, M=129 N=63 K=65 T=f16,
            M=128 N=256 K=64 T=f16, M=131 N=266 K=328 T=f16, M=17 N=18 K=8 T=f16,
            M=131 N=266 K=328 T=bf16, M=131 N=70 K=36""",
    ),
    Workload(
        "attention",
        attention_cost,
        cpu="H=8 S=1024 E=64",
        gpu="H=32 S=4096 E=128 T=f16",
        tiny="H=2 S=64 E=64",
        prime="H=7 S=1021 E=61",
        tenfold="H=8 S=3264 E=64",
        awkward="""H=0 S=3 E=4, H=2 S=0 E=4, H=1 S=1 E=1, H=3 S=7 E=9, H=2 S=17 E=15 !,
            H=1 S=65 E=17, H=1 S=63 E=64, H=1 S=257 E=7,
            H=1 S=1 E=1 T=f16, H=2 S=15 E=9 T=f16, H=1 S=65 E=64 T=f16 !, H=1 S=129 E=128 T=f16,
            H=2 S=391 E=72 T=f16, H=3 S=17 E=8 T=f16, H=2 S=131 E=72 T=bf16""",
        fused=True,
    ),
    Workload(
        "harris",
        lambda H, W: Cost(4 * H * W + 4 * (H - 4) * (W - 4), 32 * H * W),
        cpu="H=1536 W=2560",
        gpu="H=8192 W=8192",
        tiny="H=24 W=40",
        prime="H=1531 W=2557",
        tenfold="H=4864 W=8096",
        awkward="H=4 W=9, H=5 W=5, H=11 W=13, H=19 W=21 !, H=69 W=67, H=7 W=261, H=259 W=12",
        fused=True,
    ),
    Workload(
        "heat",
        lambda H, W, steps: Cost(8 * H * W, 7 * H * W * steps),
        cpu="H=1024 W=1024 steps=100",
        gpu="H=1024 W=1024 steps=1000",
        tiny="H=24 W=40 steps=10",
        prime="H=1021 W=1031 steps=101",
        tenfold="H=3232 W=3232 steps=100",
        awkward="""H=0 W=3 steps=2, H=1 W=1 steps=3, H=2 W=9 steps=1, H=3 W=3 steps=2,
            H=7 W=9 steps=0,
            H=17 W=15 steps=7 !, H=65 W=63 steps=17, H=5 W=259 steps=4, H=257 W=10 steps=9""",
    ),
    Workload(
        "black_scholes",
        lambda N: Cost(20 * N, 25 * N),
        cpu=f"N={2**22}",
        gpu=f"N={2**26}",
        tiny="N=1000",
        prime="N=4194301",
        tenfold="N=41943040",
        awkward="N=0, N=1, N=7, N=9, N=15, N=17, N=63, N=65, N=255, N=257 !, N=20011",
        fused=True,
    ),
    Workload(
        "pagerank",
        pagerank_cost,
        cpu=f"V={2**18} E={2**22} steps=20",
        gpu=f"V={2**20} E={2**24} steps=20",
        tiny="V=200 E=800 steps=4",
        prime="V=262139 E=4194301 steps=19",
        tenfold="V=2621440 E=41943040 steps=20",
        awkward="""V=1 E=0 steps=2, V=1 E=3 steps=1, V=7 E=9 steps=0, V=17 E=15 steps=3,
            V=65 E=1031 steps=5 !, V=255 E=257 steps=4, V=257 E=20011 steps=2""",
    ),
    Workload(
        "kmeans",
        lambda N, D, K: Cost(4 * (N * D + N + 2 * K * D), 2 * N * D * K),
        cpu=f"N={2**17} D=32 K=64",
        gpu=f"N={2**22} D=32 K=64",
        tiny="N=500 D=8 K=6",
        prime="N=131071 D=31 K=61",
        tenfold="N=1310720 D=32 K=64",
        awkward="""N=0 D=3 K=2, N=1 D=1 K=1, N=7 D=9 K=15, N=65 D=7 K=9, N=257 D=17 K=7 !,
            N=255 D=32 K=64, N=63 D=3 K=257, N=4099 D=2 K=3, N=2111 D=36 K=70 !""",
    ),
    Workload(
        "cg",
        lambda N, steps: Cost(8 * N * N, 15 * N * N * steps),
        cpu="N=256 steps=200",
        gpu="N=256 steps=200",
        tiny="N=24 steps=20",
        prime="N=257 steps=199",
        tenfold="N=816 steps=200",
        awkward="""N=0 steps=2, N=1 steps=1, N=7 steps=0, N=9 steps=5, N=17 steps=9 !, N=63 steps=4,
            N=65 steps=3, N=257 steps=2""",
    ),
    Workload(
        "decode",
        decode_cost,
        cpu=DECODE_135M,
        gpu=DECODE_135M,
        tiny=DECODE_TINY,
        # RoPE needs an even E, and G divides H. Ten times the weights would not fit in float64.
        prime="L=29 D=577 H=11 G=1 E=62 F=1531 V=49157 S=509 pos=251 W=bf16",
        awkward=f"""L=1 D=1 H=1 G=1 E=2 F=1 V=1 S=1 pos=0 W=bf16,
            L=0 D=7 H=1 G=1 E=2 F=3 V=9 S=2 pos=1 W=bf16,
            {DECODE_ODD} pos=0 W=bf16, {DECODE_ODD} pos=8 W=bf16 !, {DECODE_ODD} pos=4 W=f16,
            L=3 D=63 H=3 G=1 E=16 F=65 V=257 S=67 pos=64 W=bf16""",
    ),
    Workload("decode-1b", decode_cost, cpu=None, gpu=DECODE_1B, tiny=DECODE_TINY),
]
