<!-- An 11 kg car, steered by the difference of its rear wheels. x is forward, from the rear axle. -->
<mujoco model="car">
  <!-- Two such steps a period match a fine timestep better than ten of a first-order method. -->
  <option timestep="0.025" integrator="RK4" cone="elliptic"/>
  <statistic extent="1" center="0.14 0 0.08"/>
  <visual>
    <global azimuth="140" elevation="-25" offwidth="1280" offheight="720"/>
    <headlight ambient=".4 .4 .4" diffuse=".4 .4 .4"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".6 .75 .9" rgb2="1 1 1" width="32" height="32"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".62 .64 .66" rgb2=".54 .56 .59"
             width="64" height="64"/>
    <material name="floor" texture="tiles" texrepeat="2 2" texuniform="true"/>
    <material name="paint" rgba=".8 .12 .1 1" specular=".6"/>
    <material name="glass" rgba=".12 .18 .26 1" specular="1"/>
    <material name="rubber" rgba=".1 .1 .1 1" specular="0"/>
    <material name="metal" rgba=".8 .8 .82 1"/>
    <material name="lamp" rgba="1 .95 .7 1" emission=".8"/>
    <mesh name="shell" vertex="-.1 .135 -.025  -.1 -.135 -.025  -.095 .13 .065  -.095 -.13 .065
                               .22 .135 .07  .22 -.135 .07  .385 .115 .04  .385 -.115 .04
                               .39 .12 -.025  .39 -.12 -.025  .22 .14 -.025  .22 -.14 -.025"/>
    <mesh name="cabin" vertex="-.06 .12 .064  -.06 -.12 .064  .23 .12 .064  .23 -.12 .064
                               0 .095 .135  0 -.095 .135  .15 .095 .135  .15 -.095 .135"/>
  </asset>

  <default>
    <!-- Geoms are only for show, unless a contact pair names them. -->
    <geom contype="0" conaffinity="0" mass="0"/>
    <joint axis="0 1 0"/>
    <pair solref=".05 1" solimp=".96 .98 .001"/>
    <!-- A sphere rolls as the tyre does, on a single contact. -->
    <default class="tread"><geom type="sphere" size=".06" group="3"/></default>
    <default class="tyre">
      <geom type="cylinder" size=".06 .02" zaxis="0 1 0" mass=".25" material="rubber"/>
    </default>
    <default class="spoke"><geom type="box" size=".04 .021 .007" material="metal"/></default>
    <!-- The torque limit gives about 5 rad/s² of yaw at the nominal load. -->
    <velocity kv="0.6" forcerange="-0.44 0.44"/>
  </default>

  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" directional="true" diffuse=".5 .5 .5" castshadow="false"/>
    <geom name="floor" type="plane" size="0 0 1" material="floor"/>
    <body name="car" pos="0 0 .06">
      <freejoint/>
      <camera name="chase" mode="track" pos=".75 -.75 .45" xyaxes="1 .85 0 -.27 .32 .9"/>
      <!-- Battery and motors sit over the driven wheels. -->
      <inertial pos=".025 0 .01" mass="10" diaginertia=".08 .2 .26"/>
      <geom type="mesh" mesh="shell" material="paint"/>
      <geom type="mesh" mesh="cabin" material="glass"/>
      <geom type="box" size=".078 .097 .003" pos=".075 0 .137" material="paint"/>
      <geom type="box" size=".008 .125 .01" pos=".392 0 -.015" material="rubber"/>
      <geom type="box" size=".008 .135 .01" pos="-.102 0 -.015" material="rubber"/>
      <geom type="ellipsoid" size=".008 .024 .012" pos=".386 .08 .02" material="lamp"/>
      <geom type="ellipsoid" size=".008 .024 .012" pos=".386 -.08 .02" material="lamp"/>
      <body name="rear_left" pos="0 .15 0">
        <joint name="rear_left" armature=".008"/>
        <geom name="rear_left" class="tread"/>
        <geom class="tyre"/><geom class="spoke"/><geom class="spoke" euler="0 90 0"/>
      </body>
      <body name="rear_right" pos="0 -.15 0">
        <joint name="rear_right" armature=".008"/>
        <geom name="rear_right" class="tread"/>
        <geom class="tyre"/><geom class="spoke"/><geom class="spoke" euler="0 90 0"/>
      </body>
      <body name="front_left" pos=".28 .15 0">
        <joint name="front_left"/>
        <geom name="front_left" class="tread"/>
        <geom class="tyre"/><geom class="spoke"/><geom class="spoke" euler="0 90 0"/>
      </body>
      <body name="front_right" pos=".28 -.15 0">
        <joint name="front_right"/>
        <geom name="front_right" class="tread"/>
        <geom class="tyre"/><geom class="spoke"/><geom class="spoke" euler="0 90 0"/>
      </body>
    </body>
  </worldbody>

  <contact>
    <pair geom1="floor" geom2="rear_left" friction="1 1"/>
    <pair geom1="floor" geom2="rear_right" friction="1 1"/>
    <!-- The front wheels slide sideways as omni wheels do. Casters would add hysteresis. -->
    <pair geom1="floor" geom2="front_left" friction=".003 .003"/>
    <pair geom1="floor" geom2="front_right" friction=".003 .003"/>
  </contact>

  <actuator>
    <velocity name="rear_left" joint="rear_left"/>
    <velocity name="rear_right" joint="rear_right"/>
  </actuator>
</mujoco>
