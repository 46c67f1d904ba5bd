import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListSet;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs numbered transactions until stdin closes: `BOOTSTRAP TOPIC`. See ../support/transaction-run.ts. */
public class RunTransactions {
  @SuppressWarnings("removal")
  public static void main(String[] args) throws Exception {
    var topic = args[1];
    var config = Map.<String, Object>of("bootstrap.servers", args[0], "transactional.id", topic, "linger.ms", 0);
    var stdinReader = new Thread(() -> new java.util.Scanner(System.in).hasNext());
    stdinReader.setDaemon(true);
    stdinReader.start();
    var seen = new ConcurrentSkipListSet<Integer>();
    var follower = new Thread(() -> follow(args[0], topic, seen));
    follower.setDaemon(true);
    follower.start();
    int lastCommitted = -1;
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      producer.initTransactions();
      for (int number = 0; stdinReader.isAlive(); number++) {
        producer.beginTransaction();
        for (int partition = 0; partition < 3; partition++) {
          producer.send(new ProducerRecord<>(topic, partition, null, String.valueOf(number)));
        }
        var offsets = Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(number));
        producer.sendOffsetsToTransaction(offsets, new ConsumerGroupMetadata(topic));
        producer.flush();
        if (number % 3 == 2) producer.abortTransaction();
        else {
          producer.commitTransaction();
          lastCommitted = number;
        }
        System.out.println(number % 3 == 2 ? "aborted" : "committed");
      }
    }
    while (follower.isAlive() && !seen.contains(lastCommitted)) Thread.sleep(10);
    for (int number = 0; number <= lastCommitted; number++) {
      if (seen.contains(number) == (number % 3 == 2)) throw new Error("the consumer was wrong about " + number);
    }
  }

  private static void follow(String bootstrap, String topic, ConcurrentSkipListSet<Integer> seen) {
    var config =
        Map.<String, Object>of(
            "bootstrap.servers", bootstrap, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
    var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    consumer.assign(List.of(new TopicPartition(topic, 0)));
    while (true) {
      for (var record : consumer.poll(Duration.ofSeconds(1))) seen.add(Integer.parseInt(record.value()));
    }
  }
}
