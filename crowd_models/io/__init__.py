"""Files to answers, and results to CSV.

`files` and `tables` give each file's cells. `layouts`, `surveys` and `exports` find the answers in
them, the last with the readers in `crowds` and `tools`. `rows` joins the files for a kind to parse.
"""
