<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- Loopback only. ${folder} and the ports are system properties. -->
  <property name="fs.defaultFS" value="hdfs://127.0.0.1:${port.namenode}"/>
  <property name="dfs.namenode.http-address" value="127.0.0.1:${port.webhdfs}"/>
  <property name="dfs.datanode.hostname" value="127.0.0.1"/>
  <property name="dfs.datanode.address" value="127.0.0.1:0"/>
  <property name="dfs.datanode.http.address" value="127.0.0.1:0"/>
  <property name="dfs.datanode.ipc.address" value="127.0.0.1:0"/>
  <property name="yarn.resourcemanager.hostname" value="127.0.0.1"/>
  <property name="yarn.resourcemanager.address" value="127.0.0.1:${port.client}"/>
  <property name="yarn.resourcemanager.admin.address" value="127.0.0.1:0"/>
  <property name="yarn.resourcemanager.scheduler.address" value="127.0.0.1:${port.scheduler}"/>
  <property name="yarn.resourcemanager.resource-tracker.address" value="127.0.0.1:${port.tracker}"/>
  <property name="yarn.resourcemanager.webapp.address" value="127.0.0.1:${port.rest}"/>
  <property name="yarn.nodemanager.hostname" value="127.0.0.1"/>
  <property name="yarn.nodemanager.address" value="127.0.0.1:0"/>
  <property name="yarn.nodemanager.localizer.address" value="127.0.0.1:0"/>
  <property name="yarn.nodemanager.webapp.address" value="127.0.0.1:0"/>

  <!-- Storage, however full the disk is. -->
  <property name="hadoop.tmp.dir" value="${folder}/hadoop"/>
  <property name="dfs.replication" value="1"/>
  <property name="dfs.permissions.enabled" value="false"/>
  <property name="yarn.nodemanager.local-dirs" value="${folder}/local"/>
  <property name="yarn.nodemanager.log-dirs" value="${folder}/logs"/>
  <property name="yarn.nodemanager.disk-health-checker.enable" value="false"/>

  <!-- One node, with room for every test. -->
  <property name="yarn.nodemanager.resource.memory-mb" value="65536"/>
  <property name="yarn.nodemanager.resource.cpu-vcores" value="64"/>
  <property name="yarn.nodemanager.env-whitelist" value="PATH,LD_LIBRARY_PATH,TIDEMILL_CACHE_DIR"/>
  <property name="yarn.nodemanager.vmem-check-enabled" value="false"/>
  <property name="yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" value="200"/>

  <!-- `narrow` and `single` have YARN's usual limit on application masters, which leaves each room for one. -->
  <property name="yarn.scheduler.capacity.root.queues" value="default,narrow,single"/>
  <property name="yarn.scheduler.capacity.root.default.capacity" value="60"/>
  <property name="yarn.scheduler.capacity.root.default.maximum-am-resource-percent" value="1"/>
  <property name="yarn.scheduler.capacity.root.narrow.capacity" value="20"/>
  <property name="yarn.scheduler.capacity.root.narrow.maximum-capacity" value="20"/>
  <property name="yarn.scheduler.capacity.root.single.capacity" value="20"/>
  <property name="yarn.scheduler.capacity.root.single.maximum-capacity" value="20"/>

  <!-- What takes minutes or a day elsewhere happens during a test. -->
  <property name="yarn.am.liveness-monitor.expiry-interval-ms" value="15000"/>
  <property name="yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs" value="46"/>

  <!-- Applications outlive a restart of the ResourceManager. -->
  <property name="yarn.resourcemanager.recovery.enabled" value="true"/>
  <property name="yarn.resourcemanager.fs.state-store.uri" value="file://${folder}/state"/>
  <property name="yarn.resourcemanager.connect.retry-interval.ms" value="200"/>
  <property name="yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms" value="0"/>
</configuration>
