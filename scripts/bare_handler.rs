//! The benchmark's peer for single requests: an axum handler that only reads the body.

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let handler = axum::routing::post(async |body: bytes::Bytes| body.len().to_string());
    axum::serve(listener, axum::Router::new().route("/", handler)).await
}
