<!-- A forearm on a torque-driven elbow. At 0 it hangs down; level, it needs 61% of the torque. -->
<mujoco model="elbow">
  <compiler angle="radian"/>
  <option timestep="0.001"/>
  <worldbody>
    <light pos="0 -1.5 2" dir="0 1 -1"/>
    <geom type="plane" size="1 1 0.1" rgba="0.85 0.87 0.9 1"/>
    <geom name="stand" type="box" size="0.04 0.04 0.4" pos="0 0.1 0.4" rgba="0.35 0.4 0.45 1"/>
    <body name="forearm" pos="0 0 0.75">
      <!-- The armature is the geared motor's inertia. The solver settings keep friction from creeping. -->
      <joint name="elbow" axis="0 1 0" range="-1.7 1.7" armature="0.066" damping="0.4"
             frictionloss="0.6" solreffriction="0.004 1" solimpfriction="0.99 0.99 0.001"/>
      <geom name="link" type="capsule" fromto="0 0 0 0 0 -0.48" size="0.025" mass="1"
            rgba="0.09 0.41 0.79 1"/>
      <geom name="hand" type="sphere" pos="0 0 -0.48" size="0.045" mass="0.668"
            rgba="0.88 0.44 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="elbow" joint="elbow" ctrlrange="-9 9"/>
  </actuator>
</mujoco>
