"""Trains over the topics, with the training core of `ddpg-control train`."""

import array

from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger

from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.launcher.graph import resolve_run_config
from ddpg_control.launcher.settings import TrainerSettings
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.policy.policy import Policy
from ddpg_control.ros.adapter import import_collector
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.node import OK, Node, run_node


class Trainer(Node[TrainerSettings]):
    name = "trainer"
    shares_core = False

    def __init__(self) -> None:
        super().__init__()
        self._is_started = self.settings.sim
        self._failure: RunError | None = None
        self._weights_pub = self.create_publisher(
            UInt8MultiArray, topics.WEIGHTS, QoSProfile(depth=2)
        )
        scheduler = EpisodeScheduler(self, self.loop.period, self.settings.sim)
        self._collector = import_collector(self.loop)(self, scheduler, self._send_request)
        self.restore = getattr(self._collector, "restore", None)
        self.create_service(Trigger, topics.START, self._on_start)

    def execute(self) -> None:
        from ddpg_control.learning.runs.run import train  # Slow: the other nodes connect meanwhile.

        settings = self.settings
        config, seed = resolve_run_config(settings, self.loop)
        init = Policy.load(settings.init) if settings.init else None
        self.wait_for_peers()
        if self._is_started:
            self.set_status(OK, f"training for {config.steps} steps")
        try:
            result = train(
                config, seed, settings.out, resume=settings.resume, collector=self, init=init
            )
        except KeyboardInterrupt:
            resume_hint = "the run is saved; continue it with resume:=true"
            if self._failure:
                raise RunError(f"{self._failure}; {resume_hint}") from None
            self.log.info(resume_hint)
        else:
            self.set_status(OK, f"{result.steps} steps in {result.seconds:.1f} s: {result.policy}")

    def collect(self, request: RolloutRequest) -> Experience:
        try:
            if not self._is_started:  # The training core has validated the run by now.
                self._wait_for_start()
            return self._collector.collect(request)
        except RunError as error:
            self._failure = error
            raise KeyboardInterrupt from error  # This makes the training core save the run.

    def _wait_for_start(self) -> None:
        service = self.ros.resolve_service_name(topics.START)
        self.set_status(
            OK,
            f"{self._collector.motion_description}, exploring; when it is safe, start with: "
            f"ros2 service call {service} std_srvs/srv/Trigger",
        )
        self.spin_until(lambda: self._is_started)
        self.set_status(OK, "training")

    def _send_request(self, request: RolloutRequest) -> None:
        self._weights_pub.publish(UInt8MultiArray(data=array.array("B", request.to_bytes())))

    def _on_start(self, _: Trigger.Request) -> str:
        self._is_started = True
        return "training has started"


if __name__ == "__main__":
    run_node(Trainer)
