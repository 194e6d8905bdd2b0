<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS 3 (Kilted) for simulated runs: UDP on 127.0.0.1 only. See isolation.py. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>loopback</transport_id>
        <type>UDPv4</type>
        <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
        <!-- How many ROS processes of one domain can find each other. -->
        <maxInitialPeersRange>60</maxInitialPeersRange>
        <!-- The kernel lowers this to its own limit. -->
        <receiveBufferSize>4194304</receiveBufferSize>
      </transport_descriptor>
    </transport_descriptors>

    <participant profile_name="loopback" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports><transport_id>loopback</transport_id></userTransports>
        <defaultUnicastLocatorList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </defaultUnicastLocatorList>
        <builtin>
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
          <discovery_config>
            <!-- A node that is starved or paused for longer is dropped, and misses messages. -->
            <leaseDuration><sec>300</sec><nanosec>0</nanosec></leaseDuration>
            <!-- Tools such as `ros2 topic echo` find the nodes by these announcements. -->
            <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
          </discovery_config>
        </builtin>
      </rtps>
    </participant>

    <!-- A dropped message is sent again after one heartbeat, by default 3 s later. -->
    <data_writer profile_name="prompt" is_default_profile="true">
      <times>
        <heartbeat_period><sec>0</sec><nanosec>100000000</nanosec></heartbeat_period>
      </times>
    </data_writer>
  </profiles>

  <!-- Fast DDS would print three errors about the shared memory that it is denied. -->
  <log><use_default>FALSE</use_default></log>
</dds>
