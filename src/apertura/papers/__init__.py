"""The two papers, each whole in its folder: its method, training, experiment and figures.

Lower layers reach them only by name, through the tables `pipeline.methods.METHODS`,
`estimation.ESTIMATORS`, `mtf.edge.MODELS` and `training.config.RECIPES`.
"""
