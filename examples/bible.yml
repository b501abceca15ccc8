# A small GPT on the King James Bible, in ten minutes. From the project's root:
#   scripts/text.sh build/bible.txt
#   build/snug train examples/bible.yml
#   build/snug generate --model build/bible/model --prompt "And the king said"
arch: gpt-tiny
width: 192
heads: 6
vocab-size: 4096
optimizer: muon

# Paths are relative to this file. The text has a verse on each line.
data: ../build/bible.txt
documents: line
out: ../build/bible

minutes: 10
memory: 512M
