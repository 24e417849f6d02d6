question: Do p1 and p2 help at other games, under steady turnover?
compare:
  margin: 0.02
axes:
  variant: [baseline, p1, p2, p1+p2]
  openspiel.game:
    - hex(board_size=5)
    - clobber(rows=4,columns=4)
    - dots_and_boxes(num_rows=2,num_cols=3)
  seed: range(2000, 2010)
settings:
  game: openspiel
  turnover: steady
  # These games are a quarter as long as Reversi's, so this replaces nodes as often in episodes.
  soinn.cleanup_period: 50
  episodes: 2500
  evaluation.final_games: 200
