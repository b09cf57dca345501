# Turns the --help of every command, one after another, into a manual page.

function roff(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/'/, "\\(aq", text)
  return "\\&" text
}

function trimmed(text) {
  gsub(/^ +| +$/, "", text)
  return text
}

BEGIN {
  print ".TH KILN 1 \"\" \"" version "\"\n.nh\n.ad l"
  print ".SH NAME\nkiln, kiln\\-run \\- compile and run kernels written in index notation"
  print ".SH SYNOPSIS\n.B kiln\nCOMMAND [OPTIONS]\n.br\n.B kiln\\-run\nLIB.so [ARGS] [OPTIONS]"
  print ".SH DESCRIPTION\n.B kiln\ncompiles a spec to an object file and a C header, for CPUs, CUDA"
  print "and Vulkan.\n.B kiln\\-run\nlaunches a compiled library, and holds no compiler."
  print ".SH COMMANDS"
}

/^usage: / { print ".SS \"" roff(substr($0, 8)) "\""; next }
/^example: / { print ".PP\nExample:\n.B \"" roff(substr($0, 10)) "\""; next }
/^  -/ {
  match($0, /^  (-., )?--[a-z0-9-]+( [^ ]*[A-Z|][^ ]*)?/)
  print ".TP\n.B \"" roff(substr($0, 3, RLENGTH - 2)) "\""
  if (RLENGTH < length($0)) print roff(trimmed(substr($0, RLENGTH + 1)))
  next
}
/^    / { print roff(trimmed($0)); next }
NF { print ".PP\n" roff($0) }

END {
  print ".SH \"EXIT STATUS\"\n0 for success, 1 for bad input or a failed check, and 2 for bad usage."
  print ".SH FILES\nBeside the folder that holds \\fBkiln\\fR, \\fIshare/kiln\\fR has the bundled library"
  print "and the chip files, and \\fIshare/doc/kiln\\fR has the manual and the examples."
}
