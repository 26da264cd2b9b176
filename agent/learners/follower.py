"""Follows the controllers in a file, and learns nothing."""

from collections.abc import Sequence
from typing import Any, ClassVar

from agent.controllers.steering import steer
from nearsight.controller import Controller
from nearsight.controller_file import read_controllers
from nearsight.description import Brief
from nearsight.errors import BadInput
from nearsight.learner import Arrays, Episode, Learner
from nearsight.sections import Chance, InputFile, Section
from nearsight.settings import Experiment


class Follower(Learner):
    class Settings(Section):
        file: InputFile | None = None
        noise: Chance = 0.0

    settings: Settings
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0, "view.distance": 0}
    controller: Controller | None = None

    @classmethod
    def read_files(cls, settings: Settings, briefs: Sequence[Brief]) -> list[Arrays]:
        assert settings.file
        return [each.arrays() for each in read_controllers(settings.file, briefs)]

    async def play(self, episode: Episode) -> None:
        noise = self.settings.noise if episode.learning else 0
        await steer(episode, self.brief, self.policy().noisy(noise))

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
