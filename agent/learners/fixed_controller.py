"""Follows the controllers in a file, and learns nothing."""

from collections.abc import Sequence
from typing import Any, ClassVar

from agent.controllers.controller import Controller
from agent.controllers.controller_file import read_controllers
from agent.controllers.rollout import ControllerLearner, rollout
from nearsight.errors import BadInput
from nearsight.learner import Arrays, Episode
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import InputFile, Probability, Section
from nearsight.specs import Brief


class FixedController(ControllerLearner):
    class Settings(Section):
        file: InputFile | None = None
        noise: Probability = 0.0

    settings: Settings
    handles_real_values = False
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0, "view.distance": 0}
    controller: Controller | None = None

    @classmethod
    def read_files(cls, settings: Settings, briefs: Sequence[Brief]) -> list[Arrays]:
        assert settings.file
        return [each.arrays() for each in read_controllers(settings.file, briefs)]

    async def play(self, episode: Episode) -> None:
        noise = self.settings.noise if episode.learning else 0
        await rollout(episode, self.brief, self.policy().noisy(noise))

    def policy(self) -> Controller:
        assert self.controller, "the server hands it over before the first episode"
        return self.controller

    def save(self) -> Arrays:
        return self.controller.arrays() if self.controller else {}

    def restore(self, saved: Arrays) -> None:
        self.controller = Controller.from_arrays(saved)

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if not self.settings.file:
            raise BadInput("learner.file: needs a value, the file of controllers to follow")
