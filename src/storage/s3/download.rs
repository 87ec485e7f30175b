//! Starting a download from S3, and asking for the rest of the same version.

use aws_sdk_s3::primitives::ByteStream;
use futures_util::{StreamExt, stream};

use super::{Client, Object, Url, client::described, request::send};
use crate::{
    domain::{Error, Result},
    runtime::{block_on, network::causes},
    storage::{
        download::{Body, Download},
        remote::changed,
    },
};

/// Whatever is at `url` now.
pub fn latest(client: &Client, url: &Url) -> Result<Option<Download>> {
    let get = || client.sdk.get_object().bucket(&url.bucket).key(&url.key).send();
    match block_on(async { Ok(send("read", url, 0, get).await) })? {
        Ok(reply) => {
            let object = described(url.clone(), reply.content_length, reply.e_tag)?;
            Ok(Some(resumable(client.clone(), object, pieces(reply.body))))
        }
        Err(failure) if failure.is_missing_key() => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

pub fn pinned(client: &Client, object: &Object) -> Result<Download> {
    Ok(resumable(client.clone(), object.clone(), block_on(body_from(client, object, 0))?))
}

fn resumable(client: Client, object: Object, body: Body) -> Download {
    let (url, size, etag) = (object.url().to_string(), object.size, object.etag.clone());
    Download::new(url, size, etag, body, move |offset| block_on(body_from(&client, &object, offset)))
}

fn pieces(body: ByteStream) -> Body {
    let next = |mut body: ByteStream| async move { Some((body.next().await?.map_err(|cause| causes(&cause)), body)) };
    stream::unfold(body, next).fuse().boxed()
}

async fn body_from(client: &Client, object: &Object, offset: u64) -> Result<Body> {
    let url = object.url();
    let request = client.sdk.get_object().bucket(&url.bucket).key(&url.key).if_match(&object.etag);
    let request = request.set_range((offset > 0).then(|| format!("bytes={offset}-")));
    let reply = send("read", &url, 0, || request.clone().send()).await.map_err(|failure| failure.reading(&url))?;
    // A server or proxy that ignores the condition or the range would splice the wrong bytes in.
    let rest = described(url.clone(), reply.content_length, reply.e_tag)?;
    if rest.etag.trim_matches('"') != object.etag.trim_matches('"') {
        return Err(changed(&url));
    }
    if rest.size + offset != object.size {
        return Err(Error::transient(format!("cannot read {url} from byte {offset}: the server sent another range")));
    }
    Ok(pieces(reply.body))
}
