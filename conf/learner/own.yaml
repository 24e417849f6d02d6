# What every learner of your own starts from. Choose one by the name of its class: learner=NAME.
