package example;

public interface Stock {
    int count(String item);
}
