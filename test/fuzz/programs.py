"""Makes a random valid spec from a seed: `python3 test/fuzz/programs.py SEED` prints it.

terms.py says why its results can be compared exactly. accesses.py, expressions.py, statements.py,
motifs.py and spellings.py each build on the one before.
"""

import sys

from draft import Draft
from motifs import MOTIFS, Motifs
from spellings import SPELLINGS, Spellings
from statements import declare_function
from terms import Number

MATRIX_MOTIFS = (
    Motifs.product,
    Motifs.attention,
    Spellings.attention_in_steps,
    Spellings.two_products,
)


class Program:
    def __init__(self, seed: int) -> None:
        draft = Draft(seed)
        drawn = [(motif, sizes) for motif, sizes, share in MOTIFS + SPELLINGS for _ in range(share)]
        motif, long_sizes = draft.pick(*drawn, *[(None, "ABC")] * len(drawn))
        is_matrix = motif in MATRIX_MOTIFS
        if is_matrix:
            draft.max_points = draft.pick(5000, 50_000, 50_000, 600_000)
        extents = draft.draw_sizes(long_sizes, is_matrix and draft.chance(0.5))
        for name in "ABCD"[len(extents) : 4 if motif else 3]:
            size = draft.sizes[name] = draft.pick(1, 2, 3, 3, 5)
            extents.append(Number(name, size, size, name))
        for _ in range(draft.pick(0, 0, 1, 2)):
            declare_function(draft)

        kernel = Spellings(draft, extents)
        if motif:
            kernel.block(draft.pick(0, 0, 0, 1))
            motif(kernel)
            kernel.block(draft.pick(0, 0, 0, 1))
        else:
            kernel.block(draft.pick(0, 1, 2, 2, 3, 4, 5))
        kernel.finish()
        changes_input = any(tensor in kernel.inputs for tensor in kernel.changed)
        if not (kernel.results or changes_input) or draft.chance(0.3):
            kernel.result()

        entry = kernel.kernel_text("fuzz")
        tolerance = "@tolerance(abs = {!r}, rel = {!r})".format(*draft.tolerance)
        imports = [f'import "{file}"' for file in draft.imports]
        self.declarations = "\n".join([*imports, *draft.declarations, ""])
        self.entry = f"{tolerance}\n{entry}\n"
        self.sizes = draft.sizes

    @property
    def text(self) -> str:
        return self.declarations + self.entry


if __name__ == "__main__":
    program = Program(int(sys.argv[1]))
    print(f"# sizes: {program.sizes}\n{program.text}", end="")
