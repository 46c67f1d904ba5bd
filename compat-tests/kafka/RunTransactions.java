import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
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
        else producer.commitTransaction();
        System.out.println(number % 3 == 2 ? "aborted" : "committed");
      }
    }
  }
}
