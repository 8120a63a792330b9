<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- What Spark needs to read Kafka. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.nilas.bench</groupId>
  <artifactId>spark-kafka</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql-kafka-0-10_2.13</artifactId><version>4.1.4</version></dependency>
  </dependencies>
</project>
