"""Measures of how alike two vectors are, as modules."""

from tensorweb.nn.functional.products import cosine_similarity, pairwise_distance
from tensorweb.nn.modules.stateless import Stateless


class CosineSimilarity(Stateless, function=cosine_similarity, inputs=2, shown=""): ...


class PairwiseDistance(Stateless, function=pairwise_distance, inputs=2, shown=""): ...
