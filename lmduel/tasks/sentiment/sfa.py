"""Spectral feature alignment (Pan, Ni, Sun, Yang and Chen, 2010).

Frequent words that say little about the domain are its independent ones. The other words are joined
to them in a graph, by how often the two share a record. That graph's leading eigenvectors cluster
the words of both domains, and the clusters are features that the domains share.
"""

import numpy as np
from pydantic import Field

from lmduel._util import progress
from lmduel._util.arrays import highest
from lmduel.tasks.sentiment.classifier import DomainTraining
from lmduel.tasks.sentiment.pivots import are_common, mutual_information
from lmduel.tasks.sentiment.svm import ProjectedSvm, SvmSettings


class SfaSettings(SvmSettings):
    pivots: int = Field(default=500, ge=1)  # the domain-independent words
    m: int = Field(default=100, ge=1)  # the clusters
    weight: float = Field(default=1, gt=0)  # theirs, against the words'


class Sfa(ProjectedSvm):
    settings: SfaSettings

    def learn_features(self, data: DomainTraining) -> None:
        progress.report("aligning words")
        (source,), (text, domains) = data.sources, data.pooled_text()
        is_common = are_common(data.texts)
        dependence = mutual_information(text, domains) / np.maximum(text.sum(axis=0), 1)
        count = max(1, min(self.settings.pivots, is_common.sum() // 2))
        independent = highest(np.where(is_common, -dependence, -np.inf), count)
        is_specific = ~np.isin(np.arange(text.shape[1]), independent)
        graph = (text[:, is_specific].T @ text[:, independent]).toarray().astype(float)
        for degrees in graph.sum(axis=1, keepdims=True), graph.sum(axis=0, keepdims=True):
            graph /= np.sqrt(np.maximum(degrees, 1))
        # The graph has two sides, so its eigenvectors are this block's singular vectors.
        clusters = np.linalg.svd(graph, full_matrices=False)[0][:, 1 : self.settings.m + 1]
        projection = np.zeros((text.shape[1], clusters.shape[1]))
        projection[is_specific] = clusters
        self.keep_projection(projection, source.records, self.settings.weight)
