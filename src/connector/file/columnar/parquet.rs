use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, Decimal128Array, RecordBatch};
use arrow_schema::{DataType as ArrowType, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ProjectionMask};
use parquet::basic::{Compression, ConvertedType, LogicalType, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::value::NANOS_PER_DAY;
use super::{BATCH_ROWS, Coded, Container, Contents, Encoder, Parts, WIDE_NANOS, buffer, value};
use crate::connector::file::compression::codec;
use crate::connector::file::field_type::FieldType;
use crate::connector::file::schema::Field;
use crate::connector::{DataType, Params, Result};

const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: usize = 64 << 20;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;

pub(super) struct Parquet {
    compression: Compression,
    /// Hive before version 4 reads timestamps only as INT96, and decimals only as bytes.
    is_for_hive: bool,
}

impl Parquet {
    pub fn new(params: &Params<'_>) -> Result<Self> {
        let codecs = [
            ("none", Compression::UNCOMPRESSED),
            ("uncompressed", Compression::UNCOMPRESSED),
            ("snappy", Compression::SNAPPY),
            ("gzip", Compression::GZIP(Default::default())),
            ("lz4_raw", Compression::LZ4_RAW),
            ("zstd", Compression::ZSTD(Default::default())),
        ];
        Ok(Self {
            compression: codec(params, &codecs)?.unwrap_or(Compression::SNAPPY),
            is_for_hive: false,
        })
    }

    pub fn for_hive(self) -> Self {
        Self { is_for_hive: true, ..self }
    }

    fn start<W: Write + Send>(
        &self,
        out: W,
        fields: &[Field],
        schema: &Schema,
    ) -> Coded<SerializedFileWriter<W>> {
        let usual = ArrowSchemaConverter::new().convert(schema)?;
        let column = |(field, usual): (&Field, &TypePtr)| {
            let column = |physical| Type::primitive_type_builder(&field.name, physical);
            Ok(match field.kind {
                FieldType::Timestamp(_) if self.is_for_hive => {
                    Arc::new(column(Physical::INT96).build()?)
                }
                FieldType::Decimal(Some((precision, scale))) if self.is_for_hive => {
                    let bits = 10u128.pow(precision).ilog2() + 2;
                    let column = column(Physical::FIXED_LEN_BYTE_ARRAY)
                        .with_converted_type(ConvertedType::DECIMAL);
                    let column = column.with_precision(precision as i32).with_scale(scale as i32);
                    Arc::new(column.with_length(bits.div_ceil(8) as i32).build()?)
                }
                _ => usual.clone(),
            })
        };
        let columns = fields
            .iter()
            .zip(usual.root_schema().get_fields())
            .map(column)
            .collect::<Coded<_>>()?;
        let root = Type::group_type_builder("schema").with_fields(columns).build()?;
        let properties = WriterProperties::builder()
            .set_compression(self.compression)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        Ok(SerializedFileWriter::new(out, Arc::new(root), Arc::new(properties.build()))?)
    }
}

/// By Parquet's own types, so that it does not matter which program wrote the file.
fn open(file: File) -> Coded<ParquetRecordBatchReaderBuilder<File>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?)
}

fn is_int96(column: &Type) -> bool {
    column.is_primitive() && column.get_physical_type() == Physical::INT96
}

impl Container for Parquet {
    const NAME: &str = "Parquet";
    const EXTENSION: &str = ".parquet";

    fn describe(file: File) -> Coded<Contents> {
        let builder = open(file)?;
        let columns = builder
            .schema()
            .fields()
            .iter()
            .zip(builder.parquet_schema().root_schema().get_fields());
        let types = columns.map(|(field, column)| {
            let is_uuid = column.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
            value::data_type(field.data_type())
                .map(|usual| if is_uuid { DataType::Text } else { usual })
        });
        let rows = builder
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.num_rows().unsigned_abs())
            .sum();
        Ok(Contents { types: types.collect(), schema: builder.schema().clone(), rows })
    }

    /// The library gives INT96 as nanoseconds that wrap around, or as microseconds that drop the rest.
    /// Such columns are read both ways, which together are exact.
    fn read(file: File, columns: &[usize]) -> Coded<impl Iterator<Item = Coded<RecordBatch>>> {
        let build = |builder: ParquetRecordBatchReaderBuilder<File>, columns: Vec<usize>| {
            let mask = ProjectionMask::roots(builder.parquet_schema(), columns);
            builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()
        };
        let builder = open(file.try_clone()?)?;
        let in_file = builder.parquet_schema().root_schema().get_fields();
        let (places, int96s): (Vec<usize>, Vec<usize>) =
            columns.iter().enumerate().filter(|(_, index)| is_int96(&in_file[**index])).unzip();
        let mut micros = None;
        if !int96s.is_empty() {
            let in_micros = ArrowType::Timestamp(TimeUnit::Microsecond, None);
            let options = ArrowReaderOptions::new().with_schema(retyped(
                builder.schema(),
                &int96s,
                &in_micros,
            ));
            micros = Some(build(
                ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?,
                int96s,
            )?);
        }
        Ok(build(builder, columns.to_vec())?.map(move |batch| {
            let batch = batch?;
            let Some(micros) = &mut micros else { return Ok(batch) };
            let mut arrays = batch.columns().to_vec();
            for (place, micros) in
                places.iter().zip(micros.next().ok_or("a column ends early")??.columns())
            {
                arrays[*place] = exact_nanos(&arrays[*place], micros);
            }
            Ok(RecordBatch::try_new(retyped(&batch.schema(), &places, &WIDE_NANOS), arrays)?)
        }))
    }

    fn arrow_type(&self, kind: FieldType) -> Result<ArrowType, &'static str> {
        match kind {
            FieldType::Timestamp(_) if self.is_for_hive => Ok(WIDE_NANOS),
            _ => buffer::arrow_type(kind),
        }
    }

    fn encoder(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        schema: SchemaRef,
    ) -> Coded<impl Encoder> {
        let file = self.start(out, fields, &schema)?;
        let factory = ArrowRowGroupWriterFactory::new(&file, schema);
        Ok(RowGroups { file, factory, columns: Vec::new(), rows: 0 })
    }

    /// Row groups are copied as they are.
    fn join(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        schema: SchemaRef,
        parts: Parts<'_>,
    ) -> Coded<()> {
        let mut file = self.start(out, fields, &schema)?;
        for part in parts {
            let part = part?;
            for group in ParquetMetaDataReader::new().parse_and_finish(&part)?.row_groups() {
                let mut copy = file.next_row_group()?;
                for column in group.columns() {
                    let chunk = ColumnCloseResult {
                        bytes_written: column.compressed_size().unsigned_abs(),
                        rows_written: group.num_rows().unsigned_abs(),
                        metadata: column.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    copy.append_column(&part, chunk)?;
                }
                copy.close()?;
            }
        }
        Ok(file.close().map(drop)?)
    }
}

fn retyped(schema: &Schema, columns: &[usize], to: &ArrowType) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    for index in columns {
        fields[*index] = Arc::new(fields[*index].as_ref().clone().with_data_type(to.clone()));
    }
    Arc::new(Schema::new(fields))
}

fn exact_nanos(wrapped: &ArrayRef, micros: &ArrayRef) -> ArrayRef {
    let (wrapped, micros) = (
        wrapped.as_primitive::<TimestampNanosecondType>(),
        micros.as_primitive::<TimestampMicrosecondType>(),
    );
    let exact = |(wrapped, micros): (&i64, Option<i64>)| {
        micros.map(|micros| {
            i128::from(micros) * 1000 + i128::from(wrapped.wrapping_sub(micros.wrapping_mul(1000)))
        })
    };
    Arc::new(
        wrapped
            .values()
            .iter()
            .zip(micros)
            .map(exact)
            .collect::<Decimal128Array>()
            .with_data_type(WIDE_NANOS),
    )
}

struct RowGroups<W: Write> {
    file: SerializedFileWriter<W>,
    factory: ArrowRowGroupWriterFactory,
    /// Of the group being filled. Empty between groups.
    columns: Vec<Chunk>,
    rows: usize,
}

enum Chunk {
    Arrow(Box<ArrowColumnWriter>),
    /// The values, and for each row whether it has one. The library cannot write these from Arrow.
    Int96(Vec<Int96>, Vec<i16>),
}

impl<W: Write + Send> RowGroups<W> {
    fn close_group(&mut self) -> Coded<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for chunk in self.columns.drain(..) {
            match chunk {
                Chunk::Arrow(writer) => writer.close()?.append_to_row_group(&mut group)?,
                Chunk::Int96(values, levels) => {
                    let mut column = group.next_column()?.ok_or("the schema lacks a column")?;
                    column.typed::<Int96Type>().write_batch(&values, Some(&levels), None)?;
                    column.close()?;
                }
            }
        }
        Ok(group.close().map(drop)?)
    }
}

impl<W: Write + Send> Encoder for RowGroups<W> {
    fn write(&mut self, batch: &RecordBatch) -> Coded<()> {
        if self.columns.is_empty() {
            let writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            let chunk = |(writer, column): (_, &TypePtr)| match is_int96(column) {
                true => Chunk::Int96(Vec::new(), Vec::new()),
                false => Chunk::Arrow(Box::new(writer)),
            };
            self.columns = writers
                .into_iter()
                .zip(self.file.schema_descr().root_schema().get_fields())
                .map(chunk)
                .collect();
        }
        let mut bytes = 0;
        for ((chunk, array), field) in
            self.columns.iter_mut().zip(batch.columns()).zip(batch.schema_ref().fields())
        {
            bytes += match chunk {
                Chunk::Arrow(writer) => {
                    compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
                    writer.memory_size()
                }
                Chunk::Int96(values, levels) => {
                    let nanos = array.as_primitive::<Decimal128Type>().iter();
                    values.extend(
                        nanos
                            .inspect(|nanos| levels.push(nanos.is_some().into()))
                            .flatten()
                            .map(to_int96),
                    );
                    size_of_val(values.as_slice())
                }
            };
        }
        self.rows += batch.num_rows();
        if self.rows >= GROUP_ROWS || bytes >= GROUP_BYTES { self.close_group() } else { Ok(()) }
    }

    fn finish(mut self) -> Coded<()> {
        self.close_group()?;
        Ok(self.file.close().map(drop)?)
    }
}

fn to_int96(nanos: i128) -> Int96 {
    let (day, of_day) =
        (nanos.div_euclid(NANOS_PER_DAY) + JULIAN_DAY_OF_1970, nanos.rem_euclid(NANOS_PER_DAY));
    let mut value = Int96::new();
    value.set_data(of_day as u32, (of_day >> 32) as u32, day as u32);
    value
}
