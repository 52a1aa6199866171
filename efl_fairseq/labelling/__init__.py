"""`efl label`: a stored project, the model that learns from its answers, and the page.

`sheet` reads the user's file into a `project`, whose `database` is one SQLite file and whose
`state` is a value. `loop` keeps a model fitted on that state: `encoder_thread` reads the texts,
`suggestions` fits the head, and `active_learning` picks the next row. `final_training` makes the
model and the sheet that the user keeps. `app` serves `page/`, and `views` is what it tells it.
"""
