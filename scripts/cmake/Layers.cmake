# The order of the source folders, from the bottom up. A file may include from its own folder, from
# those before it, from those of ON, and from all that these may include. Folders that are joined by
# | may not include each other. A subfolder belongs to its parent.
#
# CheckLayers.cmake reads this in every build.
layers(collector
  FOLDERS wire os ledger server session supervisor|daemon|attach)

layers(interposer ON collector/wire
  FOLDERS include platform elf process stack python accounts blocks threads faults tracking scan
    transport lifecycle hooks entry)

layers(analysis ON collector/ledger
  FOLDERS base binary rules symbols profile report diff export)

layers(analysis ON analysis/export collector/daemon collector/supervisor collector/attach
  FOLDERS live top|doctor|manual cli)
