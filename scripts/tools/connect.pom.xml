<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of the Kafka Connect worker that the tests use. Nothing is built from it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>quorate</groupId>
  <artifactId>kafka-connect</artifactId>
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
      <artifactId>connect-file</artifactId>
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
