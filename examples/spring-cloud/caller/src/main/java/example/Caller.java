package example;

import java.time.Duration;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.web.client.RestTemplate;

/** A stock Spring Cloud caller: round robin, the default 35 s cache, and no retry. */
@SpringBootApplication
public class Caller {
    public static void main(String[] arguments) {
        SpringApplication.run(Caller.class, arguments);
    }

    @Bean
    @LoadBalanced
    RestTemplate restTemplate() {
        var requests = new SimpleClientHttpRequestFactory();
        requests.setConnectTimeout(Duration.ofSeconds(3));
        requests.setReadTimeout(Duration.ofSeconds(30));
        return new RestTemplate(requests);
    }
}
