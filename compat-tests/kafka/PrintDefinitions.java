// Prints, as one JSON array, the named message definitions from the kafka-clients jar on the class path.
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.ObjectMapper;

public class PrintDefinitions {
  public static void main(String[] names) throws Exception {
    var mapper = new ObjectMapper().enable(JsonParser.Feature.ALLOW_COMMENTS);
    var definitions = mapper.createArrayNode();
    for (var name : names) {
      var resource = ClassLoader.getSystemResource("common/message/" + name + ".json");
      definitions.add(resource == null ? null : mapper.readTree(resource));
    }
    System.out.println(definitions);
  }
}
