"""Reads the destination's postcode on a mail piece.

`piece` locates and deskews the piece, `stamp` finds its stamp, and `layout` selects its rotation and reads
its `lines`. `code_spans` finds what may be a postcode in a line's text, `blocks` groups the lines, and
`destination` selects one block. `postcode` decodes that block's code, which `directory` and `place_names`
check, and `numerals` reads other scripts. `country` parses the TOML files, `code_reader` and `piece_reader`
connect the stages, and `address_reader` is the API.
"""
