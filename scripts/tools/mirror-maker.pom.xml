<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of MirrorMaker 2, which the benchmark runs. Nothing is built from it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>quorate</groupId>
  <artifactId>kafka-mirror-maker</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-mirror</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <!-- Kafka's release adds this binding. Without it the worker logs nothing, not even why it failed to start. -->
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>
</project>
