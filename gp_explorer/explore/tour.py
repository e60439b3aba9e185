"""The default policy."""

import numpy as np

from gp_explorer.explore.policy import Decision, Situation, near_any
from gp_explorer.explore.settings import ExplorerSettings
from gp_explorer.field.map import FieldMap


class TourPolicy:
    """Drives to the nearest site whose deviation is near the greatest."""

    def __init__(self, settings: ExplorerSettings) -> None:
        self._settings = settings

    def decide(self, situation: Situation) -> Decision:
        """The next target."""
        belief, roadmap = situation.belief, situation.roadmap
        sites = belief.mean_path()[::2, :2]
        field_map = FieldMap(sites, np.zeros((len(sites), 3)), np.zeros(3), belief.hyperparameters)
        lengths = roadmap.routes_from(situation.pose[:2]).lengths
        usable = roadmap.roomy & np.isfinite(lengths)
        nodes, lengths = roadmap.nodes[usable], lengths[usable]
        share = field_map.predict(nodes)[1] / np.sqrt(belief.hyperparameters.kernel.variance)
        error = float(np.sqrt(np.mean(share**2)))
        share[near_any(nodes, situation.set_aside) | (lengths < 2 * situation.least_step)] = 0
        if share.max() <= self._settings.stop.map_error:
            return Decision(None, 0.0, error)
        best = np.argmin(np.where(share >= 0.7 * share.max(), lengths, np.inf))
        return Decision(nodes[best], float(share[best] / share.max()), error)
