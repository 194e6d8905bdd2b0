<!-- A desktop arm of six geared position servos. Its links do not collide. -->
<mujoco model="servo_arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.02" damping="0.7" frictionloss="0.04"/>
    <geom type="capsule" size="0.016" contype="0" conaffinity="0" rgba="0.9 0.6 0.2 1"/>
    <position kp="12" forcerange="-3 3"/>
  </default>
  <worldbody>
    <light pos="0 -1 1.5" dir="0 1 -1.5"/>
    <geom type="plane" size="0.6 0.6 0.01" rgba="0.85 0.85 0.85 1"/>
    <body name="base" pos="0 0 0.02">
      <joint name="shoulder_pan" axis="0 0 1" range="-2 2"/>
      <geom fromto="0 0 0 0 0 0.06" size="0.025" mass="0.12"/>
      <body name="upper_arm" pos="0 0 0.07">
        <joint name="shoulder_lift" range="-1.7 1.7"/>
        <geom fromto="0 0 0 0 0 0.14" mass="0.13"/>
        <body name="forearm" pos="0 0 0.14">
          <joint name="elbow" range="-2.1 2.1"/>
          <geom fromto="0 0 0 0 0 0.13" mass="0.11"/>
          <body name="wrist" pos="0 0 0.13">
            <joint name="wrist_pitch" range="-1.8 1.8"/>
            <geom fromto="0 0 0 0 0 0.045" mass="0.06"/>
            <body name="hand" pos="0 0 0.045">
              <joint name="wrist_yaw" axis="1 0 0" range="-1.8 1.8"/>
              <geom fromto="0 0 0 0 0 0.04" mass="0.06"/>
              <body name="tool" pos="0 0 0.04">
                <joint name="wrist_roll" axis="0 0 1" range="-2.8 2.8"/>
                <geom type="box" pos="0.01 0 0.025" size="0.025 0.01 0.025" mass="0.06"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder_pan"/>
    <position joint="shoulder_lift"/>
    <position joint="elbow"/>
    <position joint="wrist_pitch"/>
    <position joint="wrist_yaw"/>
    <position joint="wrist_roll"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0.3 0.9 0.4 0 0"/>
  </keyframe>
</mujoco>
