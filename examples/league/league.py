import dqn_dynamic as dqn


@dqn.measure(is_rate=True)
def league_score(model, opponent="", games=4000):
    """The score against an earlier model: a file or best:FOLDER, by its absolute path."""
    return dqn.evaluate(model, opponent, openings="random", games=games).score
