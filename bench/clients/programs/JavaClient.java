// Kafka's Java client as the benchmark's producer or consumer. ../protocol.ts describes the input and output.
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel.MapMode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class JavaClient {
  public static void main(String[] args) throws Exception {
    var replies = System.out;
    System.setOut(System.err); // log4j writes to stdout by default.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    var json = new ObjectMapper();
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var setup = json.readTree(input.readLine());
    var isProducer = setup.get("role").asText().equals("producer");
    var clients = new HashMap<String, Client>();
    for (var topic : setup.get("topics")) {
      var config = new HashMap<String, Object>();
      setup.get("settings").properties().forEach(each -> config.put(each.getKey(), each.getValue().asText()));
      config.put("bootstrap.servers", topic.get("bootstrapServers").asText());
      var name = topic.get("name").asText();
      var progress = map(topic.get("progressFile").asText());
      clients.put(name, isProducer ? new Writer(name, config, setup, progress) : new Reader(name, config, progress));
    }
    for (var client : clients.values()) client.awaitReady();
    replies.println("{}");
    for (String line; (line = input.readLine()) != null; ) {
      var order = json.readTree(line);
      replies.println(json.writeValueAsString(clients.get(order.get("topic").asText()).answer(order)));
    }
    for (var client : clients.values()) client.close();
  }

  static ByteBuffer map(String path) throws IOException {
    try (var file = new RandomAccessFile(path, "rw")) {
      return file.getChannel().map(MapMode.READ_WRITE, 0, Long.BYTES);
    }
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  interface Client {
    void awaitReady() throws InterruptedException;

    Map<String, Object> answer(JsonNode order);

    void close() throws InterruptedException;
  }

  static class Writer implements Client {
    /** The other two programs wake once a millisecond. Waking for each record would cost a system call each. */
    static final long TICK_NS = 1_000_000;

    final String topic;
    final ByteBuffer progress;
    final List<byte[]> keys = new ArrayList<>();
    /** Reused, since send copies it before it returns. */
    final ByteBuffer value;
    final KafkaProducer<byte[], byte[]> producer;

    Writer(String topic, Map<String, Object> config, JsonNode setup, ByteBuffer progress) {
      this.progress = progress;
      this.topic = topic;
      for (var key : setup.get("keys")) keys.add(key.asText().getBytes(UTF_8));
      var filler = Base64.getDecoder().decode(setup.get("fillerBase64").asText());
      value = ByteBuffer.allocate(Long.BYTES + filler.length).putLong(0).put(filler);
      producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    public void awaitReady() {
      producer.partitionsFor(topic);
    }

    public Map<String, Object> answer(JsonNode order) {
      long firstSequence = order.get("firstSequence").asLong();
      int countMax = order.get("recordCountMax").asInt();
      long durationNs = order.get("durationMs").asLong() * 1_000_000;
      double rate = order.get("recordsPerSecond").asDouble();
      long unreadMax = order.get("unreadRecordsMax").asLong();
      var latenciesUs = new long[rate > 0 ? countMax : 0];
      var acknowledged = new AtomicInteger();
      long startNs = System.nanoTime();
      int count = 0;
      for (long nowNs; count < countMax && (nowNs = System.nanoTime()) - startNs < durationNs; ) {
        int index = count;
        long sequence = firstSequence + index;
        long dueNs = rate > 0 ? startNs + (long) (index * 1e9 / rate) : startNs;
        if (rate > 0 ? nowNs - dueNs < 0 : sequence - progress.getLong(0) > unreadMax) {
          LockSupport.parkNanos(TICK_NS);
          continue;
        }
        count++;
        var key = keys.get((int) (sequence % keys.size()));
        producer.send(new ProducerRecord<>(topic, key, value.putLong(0, sequence).array()), (metadata, error) -> {
          if (error != null) fail(error);
          if (rate > 0) latenciesUs[index] = (System.nanoTime() - dueNs) / 1000;
          acknowledged.incrementAndGet();
        });
      }
      // Not flush(), which cuts the linger short and would flatter the last records.
      while (acknowledged.get() < count) LockSupport.parkNanos(TICK_NS);
      double seconds = (System.nanoTime() - startNs) / 1e9;
      var measuredUs = Arrays.copyOf(latenciesUs, Math.min(count, latenciesUs.length));
      return Map.of("recordCount", count, "seconds", seconds, "latenciesUs", measuredUs);
    }

    public void close() {
      producer.close();
    }
  }

  static class Reader implements Client {
    final Map<String, CRC32> checksums = new HashMap<>();
    final CountDownLatch assigned = new CountDownLatch(1);
    final ByteBuffer progress;
    final Thread thread;
    long recordCount;
    volatile boolean isClosing;

    Reader(String topic, Map<String, Object> config, ByteBuffer progress) {
      this.progress = progress;
      config.put("group.id", topic);
      thread = new Thread(() -> read(topic, config));
      thread.start();
    }

    void read(String topic, Map<String, Object> config) {
      try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
        consumer.subscribe(List.of(topic));
        while (!isClosing) {
          add(consumer.poll(Duration.ofMillis(200)));
          if (assigned.getCount() > 0 && !consumer.assignment().isEmpty()) assigned.countDown();
        }
      }
    }

    synchronized void add(ConsumerRecords<String, byte[]> records) {
      for (var record : records) checksums.computeIfAbsent(record.key(), key -> new CRC32()).update(record.value());
      recordCount += records.count();
      progress.putLong(0, recordCount);
    }

    public void awaitReady() throws InterruptedException {
      assigned.await();
    }

    public synchronized Map<String, Object> answer(JsonNode order) {
      var values = new HashMap<String, Long>();
      checksums.forEach((key, checksum) -> values.put(key, checksum.getValue()));
      return Map.of("recordCount", recordCount, "checksums", values);
    }

    public void close() throws InterruptedException {
      isClosing = true;
      thread.join();
    }
  }
}
