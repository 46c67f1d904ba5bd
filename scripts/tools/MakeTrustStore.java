// Usage: java MakeTrustStore.java CERTIFICATES.pem STORE.jks
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

public class MakeTrustStore {
  public static void main(String[] args) throws Exception {
    // Unlike PKCS #12, this format can be read without its password.
    var store = KeyStore.getInstance("JKS");
    store.load(null, null);
    try (var input = new FileInputStream(args[0]); var output = new FileOutputStream(args[1])) {
      for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(input))
        store.setCertificateEntry("authority-" + store.size(), certificate);
      store.store(output, new char[0]);
    }
  }
}
