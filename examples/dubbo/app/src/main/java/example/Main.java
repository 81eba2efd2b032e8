package example;

import java.io.IOException;

/** Runs the consumer if ROLE says so, and else the provider. Dubbo reads its own settings from the environment. */
public class Main {
    public static void main(String[] arguments) throws IOException {
        if ("consumer".equals(System.getenv("ROLE"))) {
            Consumer.run();
        } else {
            new Provider().run();
        }
    }
}
