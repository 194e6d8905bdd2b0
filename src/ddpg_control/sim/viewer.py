"""MuJoCo's viewer on a running simulation."""

import math
import os
import threading
from typing import Any

import numpy as np

from ddpg_control.errors import InputError


class Viewer:
    def __init__(self, simulation: Any, look_at: np.ndarray | None = None) -> None:
        """Open a window on the MuJoCo `model` and `data` of `simulation`.

        Args:
            look_at: A point for the camera to face, m. None tracks the first joint's body.

        Raises:
            InputError: `simulation` has no MuJoCo model, or there is no display.
        """
        if not hasattr(simulation, "model"):
            raise InputError("viewer:=true needs a robot with an MJCF; a fitted model has no shape")
        import glfw
        import mujoco.viewer

        glfw.ERROR_REPORTING = "ignore"
        if not glfw.init():
            raise InputError(
                f"viewer:=true cannot open a window on DISPLAY='{os.environ.get('DISPLAY', '')}'; "
                "run it on a desktop, or under xvfb-run"
            )
        self._model, self._data = simulation.model, simulation.data
        # The viewer mutates its data, so it gets a copy to keep the results unchanged.
        self._display_data = mujoco.MjData(self._model)
        existing_threads = set(threading.enumerate())
        self._window = mujoco.viewer.launch_passive(
            self._model, self._display_data, show_left_ui=False, show_right_ui=False
        )
        self._threads = set(threading.enumerate()) - existing_threads
        camera = self._window.cam
        if look_at is None:
            camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
            camera.trackbodyid = self._model.jnt_bodyid[0]
        else:
            camera.lookat, camera.distance, camera.azimuth, camera.elevation = look_at, 2, 135, -20

    def show(self, yaw: float = 0.0) -> bool:
        """Draw the state, rotated by `yaw` (rad) about the origin. False once the window closes."""
        import mujoco

        with self._window.lock():
            self._display_data.qpos = self._data.qpos
            rotation = np.array([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)])
            is_free = self._model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
            for address in self._model.jnt_qposadr[is_free]:
                pose = self._display_data.qpos[address : address + 7]
                mujoco.mju_mulPose(
                    pose[:3], pose[3:], np.zeros(3), rotation, *np.split(pose.copy(), [3])
                )
            mujoco.mj_forward(self._model, self._display_data)
        self._window.sync()
        return self._window.is_running()

    def close(self) -> None:
        """Close the window and join its threads: Python crashes at exit if one is still drawing."""
        self._window.close()
        for thread in self._threads:
            thread.join(5)
