import java.io.FileReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * With the client configs in each file, writes the file's `client.id` to a topic and prints it as it is read back. The
 * first producer goes on until it has logged in a second time: `TOPIC FILE...`.
 */
public class LogIn {
  public static void main(String[] args) throws Exception {
    var partition = new TopicPartition(args[0], 0);
    for (int index = 1; index < args.length; index++) {
      var config = new Properties();
      config.load(new FileReader(args[index], StandardCharsets.UTF_8));
      var record = new ProducerRecord<String, String>(args[0], config.getProperty("client.id"));
      long offset;
      try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
        while (index == 1 && !hasLoggedInAgain(producer)) {
          producer.send(record).get();
          Thread.sleep(50);
        }
        offset = producer.send(record).get().offset();
      }
      try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
        consumer.assign(List.of(partition));
        consumer.seek(partition, offset);
        for (var read : consumer.poll(Duration.ofMinutes(1))) System.out.println("read " + read.value());
      }
    }
  }

  private static boolean hasLoggedInAgain(KafkaProducer<?, ?> producer) {
    return producer.metrics().values().stream()
        .anyMatch(metric -> metric.metricName().name().equals("successful-reauthentication-total") && (Double) metric.metricValue() > 0);
  }

  /** Gives OAUTHBEARER the `token` option of the JAAS config. */
  public static class GivenToken implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
        implements OAuthBearerToken {}

    private String value;

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {
      value = (String) entries.get(0).getOptions().get("token");
    }

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
      for (var callback : callbacks) {
        if (!(callback instanceof OAuthBearerTokenCallback wanted)) throw new UnsupportedCallbackException(callback);
        long nowMs = System.currentTimeMillis();
        wanted.token(new Token(value, Set.of(), nowMs + 3_600_000, "any", nowMs));
      }
    }

    public void close() {}
  }
}
