# Turns the --help of every command, one after another, into the tables that completion.bash reads.

BEGIN { print "declare -gA _kiln_options=() _kiln_values=() _kiln_operands=()\n_kiln_commands=" }

/^usage: / {
  command = $2 == "kiln" ? $3 : $2
  if ($2 == "kiln") print "_kiln_commands+=' " command "'"
  if ($4 ~ /^[a-z|-]+\|[a-z|-]+$/) print "_kiln_operands[" command "]='" $4 "'"
}

/^  -/ {
  match($0, /^  (-., )?--[a-z0-9-]+( [^ ]*[A-Z|][^ ]*)?/)
  count = split(substr($0, 3, RLENGTH - 2), words, /,? /)
  for (n = 1; n <= count && words[n] ~ /^-/; n++) {
    print "_kiln_options[" command "]+=' " words[n] "'"
    if (words[count] !~ /^-/) print "_kiln_values['" command " " words[n] "']='" words[count] "'"
  }
}
