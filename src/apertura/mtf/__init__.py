"""The MTF from slanted edges, thin lines and points.

One edge goes through `detection`, `profile` and `validation`, and then through a model such as
`adaptive` or `iso12233`. `edge` runs those steps. For a whole image, `search` finds the edges,
`surveying` measures each, and a `Survey` combines them by `pooling`. A line takes the same steps,
in `line`. For `points`, `stars` finds them and `point_fit` fits one PSF to them all.

ESF and LSF are the edge spread function and its derivative, the line spread function.
"""
