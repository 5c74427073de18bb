mod negative_nanos;
mod streams;
mod stripes;

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType as ArrowType, FieldRef, Schema, SchemaRef};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::CompressionKind;
use stripes::Stripes;

use super::{BATCH_ROWS, Coded, Container, Contents, Encoder, Parts, WIDE_NANOS, buffer, value};
use crate::connector::file::compression::codec;
use crate::connector::file::field_type::FieldType;
use crate::connector::file::schema::Field;
use crate::connector::{Params, Result};

pub(super) struct Orc {
    compression: CompressionKind,
}

impl Orc {
    pub fn new(params: &Params<'_>) -> Result<Self> {
        let codecs = [
            ("none", CompressionKind::None),
            ("snappy", CompressionKind::Snappy),
            ("zlib", CompressionKind::Zlib),
            ("zstd", CompressionKind::Zstd),
        ];
        Ok(Self { compression: codec(params, &codecs)?.unwrap_or(CompressionKind::Snappy) })
    }
}

impl Container for Orc {
    const NAME: &str = "ORC";
    const EXTENSION: &str = ".orc";

    fn describe(file: File) -> Coded<Contents> {
        let builder = ArrowReaderBuilder::try_new(file)?;
        let schema = builder.schema();
        let types =
            schema.fields().iter().map(|field| value::data_type(field.data_type())).collect();
        Ok(Contents { schema, types, rows: builder.file_metadata().number_of_rows() })
    }

    fn read(mut file: File, columns: &[usize]) -> Coded<impl Iterator<Item = Coded<RecordBatch>>> {
        let builder = ArrowReaderBuilder::try_new(file.try_clone()?)?.with_batch_size(BATCH_ROWS);
        let (root, schema) = (builder.file_metadata().root_data_type(), builder.schema());
        let id = |index: &usize| root.children()[*index].data_type().column_index();
        let timestamps = columns
            .iter()
            .filter(|index| matches!(schema.field(**index).data_type(), ArrowType::Timestamp(..)));
        let timestamps = root.project(&ProjectionMask::roots(root, timestamps.map(id)));
        negative_nanos::check(&mut file, builder.file_metadata(), &timestamps)?;

        let mask = ProjectionMask::roots(root, columns.iter().map(id));
        let builder = builder.with_projection(mask);
        let widen = |field: &FieldRef| match field.data_type() {
            ArrowType::Timestamp(..) => field.as_ref().clone().with_data_type(WIDE_NANOS),
            _ => field.as_ref().clone(),
        };
        let schema = Schema::new(builder.schema().fields().iter().map(widen).collect::<Vec<_>>());
        Ok(builder.with_schema(Arc::new(schema)).build().map(|batch| Ok(batch?)))
    }

    fn arrow_type(&self, kind: FieldType) -> Result<ArrowType, &'static str> {
        match kind {
            FieldType::Timestamp(_) | FieldType::Instant(_) => Ok(WIDE_NANOS),
            FieldType::Time => {
                Err("ORC has no time of day; give it a `type` of string, or use Parquet")
            }
            _ => buffer::arrow_type(kind),
        }
    }

    fn refuses_time(nanos: i128) -> Option<&'static str> {
        (-999_000_000..0)
            .contains(&nanos)
            .then_some("ORC cannot hold a fraction of the last second of 1969")
    }

    fn encoder(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        _: SchemaRef,
    ) -> Coded<impl Encoder> {
        Stripes::new(out, self.compression, fields)
    }

    fn join(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        schema: SchemaRef,
        parts: Parts<'_>,
    ) -> Coded<()> {
        let (mut encoder, all) =
            (self.encoder(out, fields, schema)?, Vec::from_iter(0..fields.len()));
        for part in parts {
            Self::read(part?, &all)?.try_for_each(|batch| encoder.write(&batch?))?;
        }
        encoder.finish()
    }
}
