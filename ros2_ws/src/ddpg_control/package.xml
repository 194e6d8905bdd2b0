<?xml version="1.0"?>
<package format="3">
  <name>ddpg_control</name>
  <version>0.3.0</version>
  <description>Train a DDPG controller, compare it with a tuned PID, and run it safely</description>
  <maintainer email="maintainers@example.com">The ddpg_control maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The Python dependencies come from pip: see docs/guides/install.md. -->
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rmw_fastrtps_cpp</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <test_depend>launch_pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
